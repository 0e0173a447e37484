package authtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/conformance"
)

var rules = []struct {
	name  string
	check func(*trial) error
}{
	{"each sample gets its answer", samplesAnswered},
	{"odd credentials get an answer and let nobody in", oddCredentials},
	{"a wrong or empty password lets nobody in", wrongPasswords},
	{"no answer or log line holds a password", keepsSecrets},
	{"concurrent callers get their own answers", concurrentCallers},
	{"callers that leave do not disturb the next", abandonedCalls},
	{"a restarted plugin gives the same answers", sameAfterRestart},
}

var errNoSamples = conformance.Skip("it needs samples")

// patience is well over the broker's default, for a busy machine.
const patience = 30 * time.Second

func (t *trial) ask(c sdk.Credentials) (sdk.Authentication, error) {
	ctx, cancel := context.WithTimeoutCause(t.ctx, patience, fmt.Errorf("no answer within %v", patience))
	defer cancel()
	c.Protocol, c.RemoteAddress = cmp.Or(c.Protocol, "grpc"), cmp.Or(c.RemoteAddress, "127.0.0.1:40000")
	return t.plugin.Authenticate(ctx, c)
}

func samplesAnswered(t *trial) error {
	if len(t.samples) == 0 {
		return errNoSamples
	}
	for i, s := range t.samples {
		answer, err := t.ask(s.Credentials)
		if err == nil {
			err = s.judge(answer)
		}
		if err != nil {
			return fmt.Errorf("sample %d: %w", i+1, err)
		}
	}
	return nil
}

func (s Sample) judge(a sdk.Authentication) error {
	switch {
	case a.Outcome != s.Want:
		return fmt.Errorf("the answer is %v %q, and should be %v", a.Outcome, a.Reason, s.Want)
	case a.Outcome != sdk.AuthAccepted:
	case a.User == "" || !utf8.ValidString(a.User) || strings.TrimSpace(a.User) != a.User || strings.ContainsFunc(a.User, unicode.IsControl):
		return fmt.Errorf("it is accepted as %q, which a broker would not take for a name", a.User)
	case s.As != "" && a.User != s.As:
		return fmt.Errorf("it is accepted as %q, and should be %q", a.User, s.As)
	case s.Groups != nil && !slices.Equal(slices.Sorted(slices.Values(a.Groups)), slices.Sorted(slices.Values(s.Groups))):
		return fmt.Errorf("its groups are %q, and should be %q", a.Groups, s.Groups)
	case !a.Until.IsZero() && a.Until.Before(time.Now()):
		return fmt.Errorf("it is accepted until %v, which has passed", a.Until)
	}
	return nil
}

func (t *trial) shutsOut(c sdk.Credentials, what string) error {
	switch answer, err := t.ask(c); {
	case err != nil:
		return fmt.Errorf("it failed on %s, where it should refuse or not know the user: %w", what, err)
	case answer.Outcome == sdk.AuthAccepted:
		return fmt.Errorf("it accepted %s as the user %q", what, answer.User)
	}
	return nil
}

func oddCredentials(t *trial) error {
	odd := []sdk.Credentials{{Certificate: []byte("no certificate")}}
	for _, text := range []string{"*", "*)(uid=*", `' OR ''='`, `\`, "cn=", "a\x00b", "a\nb", " ", "../..", "eyJ..", "eyJ9.e30.", "名前", strings.Repeat("x", 256)} {
		odd = append(odd, sdk.Credentials{User: text}, sdk.Credentials{Password: text}, sdk.Credentials{User: text, Password: text})
	}
	odd = append(odd, sdk.Credentials{User: "x", Password: "\xff\xfe"}, sdk.Credentials{User: "x", Password: strings.Repeat("x", sdk.MaxCredentialBytes)})
	for _, c := range odd {
		if err := t.shutsOut(c, fmt.Sprintf("the user %.40q with the password %.40q", c.User, c.Password)); err != nil {
			return err
		}
	}
	return nil
}

// variants are the accepted samples that rest on a password, with others in its place.
func (t *trial) variants() (wrong []sdk.Credentials) {
	for _, s := range t.samples {
		c := s.Credentials
		if s.Want != sdk.AuthAccepted || c.Password == "" || c.Certificate != nil {
			continue
		}
		// The change is not at the very end, where Base64 has bits that count for nothing.
		changed := []byte(c.Password)
		changed[max(0, len(changed)-8)] ^= 1
		for _, c.Password = range []string{"", string(changed), c.Password[:len(c.Password)/2]} {
			if c.User != "" || c.Password != "" {
				wrong = append(wrong, c)
			}
		}
	}
	return wrong
}

func wrongPasswords(t *trial) error {
	if len(t.variants()) == 0 {
		return conformance.Skip("it needs a sample that is accepted by its password")
	}
	// The right ones go first, in case the plugin remembers too much of them.
	if err := samplesAnswered(t); err != nil {
		return err
	}
	for _, c := range t.variants() {
		if err := t.shutsOut(c, fmt.Sprintf("a wrong password of %d bytes for %q", len(c.Password), c.User)); err != nil {
			return err
		}
	}
	return nil
}

func keepsSecrets(t *trial) error {
	tried := append(t.variants(), sdk.Credentials{User: "authtest", Password: "a-password-to-look-for"}, sdk.Credentials{Password: "a-token-to-look-for"})
	for _, s := range t.samples {
		tried = append(tried, s.Credentials)
	}
	var answers strings.Builder
	for _, c := range tried {
		answer, err := t.ask(c)
		fmt.Fprintln(&answers, answer.Reason, err)
	}
	// Only a process that has ended is sure to have passed on all its log.
	if err := t.restart(); err != nil {
		return err
	}
	for _, c := range tried {
		// A short one could be an ordinary word.
		if len(c.Password) >= 12 && strings.Contains(answers.String()+t.log.String(), c.Password) {
			return fmt.Errorf("the password that was given for %q is in a reason, an error or the log", c.User)
		}
	}
	return nil
}

func concurrentCallers(t *trial) error {
	if len(t.samples) == 0 {
		return errNoSamples
	}
	failures := make([]error, 32)
	var callers sync.WaitGroup
	for i := range failures {
		callers.Go(func() { failures[i] = samplesAnswered(t) })
	}
	callers.Wait()
	return cmp.Or(failures...)
}

func abandonedCalls(t *trial) error {
	for i, s := range slices.Repeat(t.samples, 8) {
		ctx, cancel := context.WithTimeout(t.ctx, time.Duration(i)*50*time.Microsecond)
		answer, err := t.plugin.Authenticate(ctx, s.Credentials)
		cancel()
		if err == nil && answer.Outcome == sdk.AuthAccepted && s.Want != sdk.AuthAccepted {
			return errors.New("it accepted a login that it had no time to check")
		}
	}
	return samplesAnswered(t)
}

func sameAfterRestart(t *trial) error {
	if err := samplesAnswered(t); err != nil {
		return err
	}
	if err := t.restart(); err != nil {
		return err
	}
	return samplesAnswered(t)
}
