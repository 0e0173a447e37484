package postgres

import (
	"context"

	"github.com/graftmq/graftmq/sdk"
)

// Redundancy has a connection of its own, so that it waits for no commit and needs no Acquire.
func (s *store) Redundancy(ctx context.Context) (r sdk.Redundancy, err error) {
	session, err := s.connect(ctx)
	if err != nil {
		return r, err
	}
	defer session.close()
	ctx, cancel := context.WithTimeout(ctx, s.patience())
	defer cancel()
	// A standby that has stopped looking is frozen or cut off. The times of another role's sessions are hidden.
	err = session.conn.QueryRow(ctx, `
		SELECT ARRAY(
			SELECT application_name FROM (`+holdersOf+standbyLock+` EXCEPT `+lockHolder+`) AS waiting JOIN pg_stat_activity USING (pid)
			WHERE coalesce(query_start > now() - $1::interval, true) ORDER BY 1),
		(SELECT count(*) FROM pg_stat_replication WHERE application_name <> 'pg_basebackup'),
		current_setting('synchronous_standby_names') <> '' AND current_setting('synchronous_commit') IN ('on', 'remote_apply')`,
		s.patience()).Scan(&r.Standbys, &r.Replicas, &r.Synchronous)
	return r, s.explain(err)
}
