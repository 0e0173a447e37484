package tlsfiles_test

import (
	"encoding/pem"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/logintest"
	"github.com/graftmq/graftmq/sdk/tlsfiles"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, path, content string) string {
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(path string) string { return string(must(os.ReadFile(path))) }

func TestListsInEveryForm(t *testing.T) {
	root := logintest.NewAuthority(t, "root")
	branch, lost := root.IssueAuthority("branch"), root.IssueAuthority("lost").Revoke()
	good, revoked, ofBranch, ofLost := root.Issue("a"), root.Issue("a").Revoke(), branch.Issue("b").Revoke(), lost.Issue("c")
	folder := t.TempDir()
	ca := write(t, filepath.Join(folder, "ca"), read(root.File)+read(branch.File)+read(lost.File))
	follow := func(crl string) (*tlsfiles.Revocations, error) {
		return tlsfiles.Files{CA: ca, CRL: write(t, filepath.Join(t.TempDir(), "crl"), crl)}.FollowCRL(slog.New(slog.DiscardHandler))
	}
	joined := read(root.CRLFile) + read(branch.CRLFile)
	block, _ := pem.Decode([]byte(joined))
	for form, crl := range map[string]string{"PEM": joined, "Windows": "\ufeff" + strings.ReplaceAll(joined, "\n", "\r\n"), "DER": string(block.Bytes)} {
		r := must(follow(crl))
		if r.Check(good.Leaf) != nil || r.Check(revoked.Leaf) == nil || r.Check(ofLost.Leaf) == nil || (r.Check(ofBranch.Leaf) == nil) != (form == "DER") {
			t.Errorf("%s: %v, %v, %v, %v", form, r.Check(good.Leaf), r.Check(revoked.Leaf), r.Check(ofLost.Leaf), r.Check(ofBranch.Leaf))
		}
	}
	for crl, want := range map[string]string{
		"": "holds no revocation list", read(root.File): "holds no revocation list", joined[:len(joined)-40]: "cut short",
		read(logintest.NewAuthority(t, "root").CRLFile): "that no authority",
	} {
		if _, err := follow(crl); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestABadFileLeavesTheOldListsInForce(t *testing.T) {
	root := logintest.NewAuthority(t, "root")
	revoked := root.Issue("a").Revoke()
	var log strings.Builder
	r := must(tlsfiles.Files{CA: root.File, CRL: root.CRLFile}.FollowCRL(slog.New(slog.NewTextHandler(&log, nil))))
	write(t, root.CRLFile, "half a file")
	if r.Check(revoked.Leaf) == nil || r.Check(root.Issue("b").Leaf) != nil || strings.Count(log.String(), "stay in force") != 1 {
		t.Errorf("got %v, and the log %s", r.Check(revoked.Leaf), log.String())
	}
}
