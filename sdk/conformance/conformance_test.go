package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/graftmq/graftmq/sdk/conformance"
)

func TestOutcomes(t *testing.T) {
	for name, c := range map[string]struct {
		check            func(context.Context) error
		failure, skipped string
	}{
		"pass":  {check: func(context.Context) error { return nil }},
		"fail":  {check: func(context.Context) error { return errors.New("wrong answer") }, failure: "wrong answer"},
		"skip":  {check: func(context.Context) error { return conformance.Skip("volatile") }, skipped: "volatile"},
		"panic": {check: func(context.Context) error { panic("out of range") }, failure: "out of range"},
		"hang":  {check: func(context.Context) error { time.Sleep(time.Hour); return nil }, failure: "did not end within 2m"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				result := conformance.Check{Name: name, Func: c.check}.Run(t.Context())
				if result.Skipped != c.skipped || (result.Err != nil) != (c.failure != "") || !strings.Contains(fmt.Sprint(result.Err), c.failure) {
					t.Errorf("got %+v", result)
				}
				time.Sleep(time.Hour) // The clock is fake: this lets the hung check end.
			})
		})
	}
}
