package server

import (
	"context"
	"errors"
	"slices"

	"github.com/graftmq/graftmq/internal/encryption"
	"github.com/graftmq/graftmq/internal/storetool"
	"github.com/graftmq/graftmq/sdk"
)

// backUp needs no help from the broker: a scan is of one commit, and each commit leaves the store whole.
func (s *Server) backUp(ctx context.Context, who caller, _ struct{}, reply func([]byte) error) error {
	if err := who.mustBeAdmin("back up the store"); err != nil {
		return err
	}
	who.auth.Changed(who.principal, "store backup")
	records := s.store.keys.Decrypted(encryption.ReaderOf(ctx, s.store.plugin), nil)
	err := storetool.WriteBackup(pieceWriter(reply), s.config.Name, s.store.keys.Current, records)
	if errors.Is(err, sdk.ErrDamaged) {
		return sdk.Errorf(sdk.ReasonObjectDamaged, "%v; stop the broker and run graftmq store salvage", err)
	}
	return err
}

// A pieceWriter keeps each reply small, however large a message is.
type pieceWriter func([]byte) error

func (reply pieceWriter) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, 512<<10) {
		if err := reply(piece); err != nil {
			return written, err
		}
		written += len(piece)
	}
	return written, nil
}
