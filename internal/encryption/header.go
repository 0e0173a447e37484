package encryption

import (
	"encoding/json"
	"fmt"

	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
)

// An encrypted store has two records that are not encrypted. They sort before all that are.
const (
	// HeaderKey has the header, in JSON.
	HeaderKey = "#"
	// noticeKey is of the kind of [format.BarKey], so a broker of any release that reads the store without a key stops
	// with the notice as its error.
	noticeKey = format.BarKey + "encrypted"
	notice    = "the store is encrypted; set " + config.KeyFileKey + " to the file that has its key, in a release that has that setting"

	version = 1
)

// A header says which key a store needs.
type header struct {
	Format     int    `json:"Format"`
	Generation uint32 `json:"Generation"`
	Key        string `json:"Key"`
	// Converting is set while some records may be of the generation before. Those are encrypted with PreviousKey or, before
	// the first generation, not at all.
	Converting  bool   `json:"Converting,omitempty"`
	PreviousKey string `json:"PreviousKey,omitempty"`
}

func decodeHeader(value []byte) (h header, _ error) {
	err := json.Unmarshal(value, &h)
	switch {
	case h.Format > version:
		return h, fmt.Errorf("the store's encryption is in format %d, and this release reads up to format %d; use a newer one", h.Format, version)
	case err != nil || h.Generation == 0 || h.Key == "":
		return h, fmt.Errorf("%w: the record that names its key cannot be read", sdk.ErrDamaged)
	}
	return h, nil
}

// changes store the header. Unless records are still to be converted, they ask for a purge of the older ones. That also
// puts the header where a store's Peek finds it.
func (h header) changes() (changes []sdk.Change) {
	if !h.Converting {
		changes = append(changes, sdk.Change{Key: []byte(sdk.PurgeKey)})
	}
	return append(changes, sdk.Change{Key: []byte(noticeKey), Value: []byte(notice)}, sdk.Change{Key: []byte(HeaderKey), Value: format.JSON(h)})
}

// generations returns those that a store has. older is nil unless a rotation is unfinished.
func (k Keys) generations(h header) (newest, older *generation, _ error) {
	key, err := k.Find("the store", h.Key)
	if err == nil && h.PreviousKey == "" {
		return newGeneration(h.Generation, key), nil, nil
	}
	previous, previousErr := k.Find("the store", h.PreviousKey)
	if err == nil && previousErr == nil {
		return newGeneration(h.Generation, key), newGeneration(h.Generation-1, previous), nil
	}
	if h.Converting {
		err = h.unfinished()
	}
	return nil, nil, err
}

func (h header) unfinished() error {
	if h.PreviousKey == "" {
		return fmt.Errorf("%w: the store is partly encrypted with key %s; to finish that, set %s to the file that has it", ErrKey, h.Key, config.KeyFileKey)
	}
	return fmt.Errorf("%w: the store's rotation from key %s to key %s is unfinished; name the new key's file in %s, and the old one's in %s",
		ErrKey, h.PreviousKey, h.Key, config.KeyFileKey, config.PreviousKeyFileKey)
}

// Check fails with [ErrKey] unless the keys can read a store that has that value under [HeaderKey].
func (k Keys) Check(value []byte) error {
	if h, err := decodeHeader(value); err == nil {
		_, _, err = k.generations(h)
		return err
	}
	return nil // Reading the store reports the damage, and a salvage can do without the header.
}
