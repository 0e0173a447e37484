package networktest

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/graftmq/graftmq/internal/network/cluster"
)

// records stand in for an external etcd that all of a network's full repositories share, and that never fails.
type records struct {
	mu         sync.Mutex
	revision   int64
	stored     map[string]cluster.Stored
	registries []*cluster.Registry
}

// A repository is one broker's use of the records.
type repository struct {
	*records
	registry *cluster.Registry
}

func (r *records) open(registry *cluster.Registry) cluster.Repository {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stored == nil {
		r.stored = map[string]cluster.Stored{}
	}
	r.registries = append(r.registries, registry)
	registry.Load(slices.Collect(maps.Values(r.stored)), r.revision)
	registry.Report(cluster.RepositoryStatus{Role: cluster.External})
	return repository{r, registry}
}

func (r repository) Put(_ context.Context, record cluster.Record, unchangedSince int64) (int64, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.revision > unchangedSince {
		return 0, nil
	}
	r.revision++
	stored := cluster.Stored{Record: record, Revision: r.revision}
	r.stored[record.Key()] = stored
	for _, registry := range r.registries {
		registry.Apply([]cluster.Stored{stored}, r.revision)
	}
	return r.revision, nil
}

func (repository) Answer(context.Context, string, json.RawMessage) (any, error) {
	return nil, errors.ErrUnsupported
}

func (repository) Promote(context.Context) error { return errors.ErrUnsupported }

func (r repository) Retire() { r.Close() }

func (r repository) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.registries = slices.DeleteFunc(r.registries, func(other *cluster.Registry) bool { return other == r.registry })
}
