package wal

import (
	"testing"

	"github.com/graftmq/graftmq/sdk/storetest"
)

func TestConformance(t *testing.T) { storetest.Run(t, New, nil) }
