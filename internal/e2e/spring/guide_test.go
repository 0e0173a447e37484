package spring_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const (
	example = "../../../examples/spring-boot"
	guide   = "../../../docs/jms-migration.md"
)

// Each block of code in the guide is a run of whole lines from the example's file that was last linked to.
func TestTheGuideShowsTheExamplesCode(t *testing.T) {
	linkOrBlock := regexp.MustCompile("(?ms)\\]\\(\\.\\./examples/spring-boot/([^)]+)\\)|^```(\\w*)\n(.*?)^```$")
	file, compared := "", 0
	for _, match := range linkOrBlock.FindAllStringSubmatch(readFile(t, guide), -1) {
		switch link, language, code := match[1], match[2], match[3]; {
		case link != "":
			file = link
		case language != "sh":
			compared++
			if !strings.Contains(unindented(readFile(t, filepath.Join(example, file))), unindented(code)) {
				t.Errorf("%s does not have:\n%s", file, code)
			}
		}
	}
	if compared == 0 {
		t.Error("the guide has no code")
	}
}

func unindented(lines string) string {
	return regexp.MustCompile(`\n +`).ReplaceAllString("\n"+lines, "\n")
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
