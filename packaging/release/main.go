// Release builds GraftMQ's archives and their checksums. Run it from the root of a clone:
//
//	go run ./packaging/release -version v1.0.0
package main

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const versionVariable = "github.com/graftmq/graftmq/internal/cli.releaseVersion"

func main() {
	version := flag.String("version", "devel", "the version that names the archives, and that graftmq version prints")
	out := flag.String("out", "dist", "the `folder` for the archives")
	targets := flag.String("targets", "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64", "what to build for")
	flag.Parse()
	log.SetFlags(0)
	if err := release(*version, *out, strings.Split(*targets, ",")); err != nil {
		log.Fatalln("release:", err)
	}
}

func release(version, out string, targets []string) error {
	manual, err := manualFiles(os.DirFS("."))
	if err != nil {
		return fmt.Errorf("%w; run this from the root of a clone", err)
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var checksums []byte
	for _, target := range targets {
		system, processor, ok := strings.Cut(target, "/")
		if !ok {
			return fmt.Errorf("the target %q is not SYSTEM/PROCESSOR, such as linux/amd64", target)
		}
		log.Println("building for", target)
		program, err := build(version, system, processor)
		if err != nil {
			return err
		}
		name, archive, err := pack(fmt.Sprintf("graftmq_%s_%s_%s", version, system, processor), system, append(program, manual...))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o644); err != nil {
			return err
		}
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(archive), name)
		fmt.Println(filepath.Join(out, name))
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), checksums, 0o644)
}

// build returns the program, and the licences of what is compiled into it.
func build(version, system, processor string) ([]file, error) {
	scratch, err := os.MkdirTemp("", "graftmq-release")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	goCommand := func(args ...string) ([]byte, error) {
		command := exec.Command("go", append(args, "./cmd/graftmq")...)
		command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+processor)
		command.Stderr = os.Stderr
		return command.Output()
	}

	program := file{name: "graftmq", mode: 0o755}
	if system == "windows" {
		program.name += ".exe"
	}
	path := filepath.Join(scratch, program.name)
	if _, err := goCommand("build", "-trimpath", "-ldflags", "-s -w -X "+versionVariable+"="+version, "-o", path); err != nil {
		return nil, fmt.Errorf("go build: %w", err)
	}
	if program.content, err = os.ReadFile(path); err != nil {
		return nil, err
	}

	modules, err := goCommand("list", "-deps", "-f", "{{with .Module}}{{.Path}} {{.Dir}}{{end}}")
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	goRoot, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return nil, fmt.Errorf("go env: %w", err)
	}
	folders := map[string]string{"Go": string(bytes.TrimSpace(goRoot))}
	for line := range strings.Lines(string(modules)) {
		if module, folder, ok := strings.Cut(strings.TrimSpace(line), " "); ok {
			folders[module] = folder
		}
	}
	notices, err := licences(folders)
	return []file{program, notices}, err
}
