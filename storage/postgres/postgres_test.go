package postgres

import (
	"testing"

	"github.com/graftmq/graftmq/internal/pgtest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/storetest"
)

func TestConformance(t *testing.T) {
	db := pgtest.Start(t).NewDatabase(t)
	storetest.Run(t, New, sdk.Settings{"url": db.URL(), "schema": "{name}"})
}
