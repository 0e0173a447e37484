package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/graftmq/graftmq/sdk"
)

func lastChangeWins(t *trial) error {
	if err := t.acquire(); err != nil {
		return err
	}
	for _, changes := range [][]sdk.Change{
		{put("a", "1"), put("a", "2"), put("b", "1"), remove("b"), remove("c"), put("c", "1"), put("d", "1")},
		{remove("a"), put("a", "3"), put("c", "2"), remove("c"), remove("never")},
		{{Key: []byte("d"), Value: []byte{}}, put("e", "\x00")},
	} {
		if err := t.commit(changes...); err != nil {
			return err
		}
		if err := t.verify("d", "c", "b", "a", "a", "never"); err != nil {
			return err
		}
	}
	return t.verifyGet()
}

// awkwardKeys sort or compare otherwise as text, as numbers, or as C strings.
var awkwardKeys = []string{
	"b", "a\x00", "\xff\xff", "a", "10", "\x00", "a ", "\xc3\xa9", "A", "a\x00b", "9", "\x80", "a\xff", "\x00\x00", "\xff", "ab", "09",
}

func beginAwkward(t *trial) error {
	var changes []sdk.Change
	for _, key := range awkwardKeys {
		changes = append(changes, put(key, "\x00\xff"+key))
	}
	return t.begin(changes...)
}

func byteOrder(t *trial) error {
	if err := beginAwkward(t); err != nil {
		return err
	}
	return t.verify("B", "a\x00\x00")
}

func rangesAndLimits(t *trial) error {
	if err := beginAwkward(t); err != nil {
		return err
	}
	// Deleted keys must not count towards a limit.
	if err := t.commit(remove("a\x00"), remove("\x00")); err != nil {
		return err
	}
	bounds := toBytes([]string{"", "\x00", "a", "a\x00", "aa", "b", "\xff\xff", "\xff\xff\xff"})
	for _, start := range append(bounds, nil) {
		for _, end := range append(bounds, nil) {
			for _, limit := range []int{0, 1, 3, 100} {
				if err := t.verifyScan(sdk.Range{Start: start, End: end, Limit: limit}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func visitorStops(t *trial) error {
	if err := t.begin(fill(2000, "value")...); err != nil {
		return err
	}
	enough, visits := errors.New("enough"), 0
	_, err := t.store.Scan(t.ctx, sdk.Range{}, func(_, _ []byte) error {
		if visits++; visits == 3 {
			return enough
		}
		return nil
	})
	if visits != 3 || !errors.Is(err, enough) {
		return errors.Join(fmt.Errorf("the third visit failed, and the scan must return that error; it made %d visits", visits), err)
	}
	if err := t.commit(put("a", "1")); err != nil {
		return err
	}
	return t.verify()
}

func randomCommits(t *trial) error {
	if err := t.acquire(); err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(1, 2))
	key := func() string { return numbered(random.IntN(300)) }
	for range 100 {
		changes := make([]sdk.Change, random.IntN(40))
		for i := range changes {
			changes[i] = put(key(), strings.Repeat(key(), random.IntN(3)*random.IntN(100)))
		}
		if err := t.commit(changes...); err != nil {
			return err
		}
		r := sdk.Range{Start: []byte(key()), End: []byte(key()), Limit: random.IntN(20)}
		if err := errors.Join(t.verifyScan(r), t.verifyGet(key(), key(), key())); err != nil {
			return err
		}
	}
	return t.verify()
}

func largeBatch(t *trial) error {
	// More than fit in one SQL statement's parameters, or in gRPC's default message.
	if err := t.begin(fill(35_000, strings.Repeat("v", 128))...); err != nil {
		return err
	}
	return t.verify()
}

func largestEntry(t *trial) error {
	key, value := bytes.Repeat([]byte("k"), sdk.MaxKeyBytes), make([]byte, largestValue)
	// The pattern's length is prime, so that pieces joined in the wrong order show.
	pattern := make([]byte, 100_003)
	_, _ = rand.NewChaCha8([32]byte{}).Read(pattern) // It never fails.
	for rest := value; len(rest) > 0; {
		rest = rest[copy(rest, pattern):]
	}
	if err := t.acquire(); err != nil {
		return err
	}
	// The trial's map is bypassed, to keep to few copies of the value.
	if err := t.store.Commit(t.ctx, t.batch(sdk.Change{Key: key, Value: value})); err != nil {
		return fmt.Errorf("committing %d bytes: %w", len(value), err)
	}
	t.lease.Sequence++
	got, err := t.store.Get(t.ctx, [][]byte{key})
	if err != nil || len(got) != 1 || !bytes.Equal(got[0], value) {
		return errors.Join(errors.New("a get did not give the value back"), err)
	}
	intact := false
	_, err = t.store.Scan(t.ctx, sdk.Range{}, func(k, v []byte) error {
		intact = bytes.Equal(k, key) && bytes.Equal(v, value)
		return nil
	})
	if err != nil || !intact {
		return errors.Join(errors.New("a scan did not give the value back"), err)
	}
	if err := t.commit(sdk.Change{Key: key}); err != nil {
		return err
	}
	return t.verify(string(key))
}

func callerReusesSlices(t *trial) error {
	changes := append(fill(100, "value"), put("long", strings.Repeat("v", 1<<20)))
	if err := t.begin(changes...); err != nil {
		return err
	}
	for i, c := range changes {
		clear(c.Key)
		clear(c.Value)
		changes[i] = put("reused", "reused")
	}
	if err := t.verify("reused"); err != nil {
		return fmt.Errorf("the store kept a slice of the batch, which the caller then overwrote: %w", err)
	}
	return nil
}

func slicesNeverChange(t *trial) error {
	const keys = 200
	if err := t.acquire(); err != nil {
		return err
	}
	var held [][]byte
	var copies []string
	hold := func(slices ...[]byte) {
		for _, s := range slices {
			held, copies = append(held, s), append(copies, string(s))
		}
	}
	for round := range 4 {
		if err := t.commit(fill(keys, strings.Repeat(fmt.Sprint(round), 500))...); err != nil {
			return err
		}
		values, getErr := t.store.Get(t.ctx, toBytes([]string{numbered(0), numbered(keys - 1)}))
		hold(values...)
		_, scanErr := t.store.Scan(t.ctx, sdk.Range{}, func(key, value []byte) error {
			hold(key, value)
			return nil
		})
		if err := errors.Join(getErr, scanErr); err != nil {
			return err
		}
	}
	for i := range held {
		if string(held[i]) != copies[i] {
			return fmt.Errorf("a slice from Get or Scan changed from %.40q to %.40q", copies[i], held[i])
		}
	}
	return nil
}
