// Package e2e tests the graftmq binary as its users meet it, in both plugin modes. The scripts in testdata are in the
// language of github.com/rogpeppe/go-internal/testscript, with the commands that script_test.go adds.
package e2e
