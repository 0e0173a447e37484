package spring_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/clienttest"
)

// build packages a copy of the example, and returns the copy's folder. Maven fetches whatever it lacks.
func build(t *testing.T) string {
	for _, program := range []string{"java", "javac", "mvn"} {
		_, err := exec.LookPath(program)
		clienttest.Require(t, err, "a JDK and Maven")
	}
	folder := t.TempDir()
	check(t, os.CopyFS(filepath.Join(folder, "src"), os.DirFS(filepath.Join(example, "src"))))
	check(t, os.WriteFile(filepath.Join(folder, "pom.xml"), []byte(readFile(t, filepath.Join(example, "pom.xml"))), 0o600))
	maven := exec.CommandContext(t.Context(), "mvn", "--batch-mode", "--quiet", "package")
	maven.Dir, maven.Env = folder, append(os.Environ(), "MAVEN_OPTS="+clienttest.QuickJVM+" "+os.Getenv("MAVEN_OPTS"))
	if output, err := maven.CombinedOutput(); err != nil {
		t.Fatalf("mvn package: %v\n%s", err, output)
	}
	return folder
}

// A jvm is a running program of the example.
type jvm struct {
	*exec.Cmd
	input  io.WriteCloser
	stdout string // the file's name
}

// startJVM runs java in folder until the test ends. If the test has failed, what it printed is shown.
func startJVM(t *testing.T, folder string, environment []string, args ...string) *jvm {
	create := func() *os.File {
		file, err := os.CreateTemp(folder, "output")
		check(t, err)
		return file
	}
	stdout, stderr := create(), create()
	defer stdout.Close()
	defer stderr.Close()
	command := exec.CommandContext(t.Context(), "java", append([]string{clienttest.QuickJVM}, args...)...)
	command.Dir, command.Env, command.Stdout, command.Stderr = folder, append(os.Environ(), environment...), stdout, stderr
	input, err := command.StdinPipe()
	check(t, err)
	check(t, command.Start())
	t.Cleanup(func() {
		_ = command.Wait() // It has ended, or the end of the test has killed it.
		if t.Failed() {
			t.Logf("java %q printed:\n%s\nand logged:\n%s", args, readFile(t, stdout.Name()), readFile(t, stderr.Name()))
		}
	})
	return &jvm{command, input, stdout.Name()}
}

func (j *jvm) enter(t *testing.T, line string) {
	t.Helper()
	_, err := io.WriteString(j.input, line+"\n")
	check(t, err)
}

// printed returns the rest of each whole line of output that starts with prefix.
func (j *jvm) printed(t *testing.T, prefix string) (rests []string) {
	for line := range strings.Lines(readFile(t, j.stdout)) {
		if rest, found := strings.CutPrefix(line, prefix); found && strings.HasSuffix(rest, "\n") {
			rests = append(rests, strings.TrimSpace(rest))
		}
	}
	return rests
}

func (j *jvm) awaitLine(t *testing.T, line string) {
	t.Helper()
	brokertest.Eventually(t, "it prints "+line, func() bool { return slices.Contains(j.printed(t, ""), line) })
}
