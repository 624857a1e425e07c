// Package check compares what clients were promised with what the store holds.
package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/workload"
)

// The broken promises. Any other error means that the store could not be read.
var (
	ErrLost         = errors.New("acknowledged writes are lost")
	ErrGrantedTwice = errors.New("a lock was granted twice")
)

// Kept checks that no lock was granted twice, and that the store holds every
// acknowledged write and grant.
func Kept(ctx context.Context, store redis.UniversalClient, histories ...workload.History) error {
	var writes, grants []workload.Ack
	for _, history := range histories {
		writes, grants = append(writes, history.Writes...), append(grants, history.Grants...)
	}
	if len(writes) == 0 {
		return errors.New("no write was acknowledged, so there is nothing to check")
	}
	return errors.Join(grantedOnce(grants), present(ctx, store, append(writes, grants...)))
}

func grantedOnce(grants []workload.Ack) error {
	owners := map[string]string{}
	for _, grant := range grants {
		if owner, taken := owners[grant.Key]; taken {
			return fmt.Errorf("%w: %s, to %s and to %s", ErrGrantedTwice, grant.Key, owner, grant.Value)
		}
		owners[grant.Key] = grant.Value
	}
	return nil
}

func present(ctx context.Context, store redis.UniversalClient, acks []workload.Ack) error {
	var lost []workload.Ack
	for batch := range slices.Chunk(acks, 1000) {
		pipeline := store.Pipeline()
		var reads []*redis.StringCmd
		for _, ack := range batch {
			reads = append(reads, pipeline.Get(ctx, ack.Key))
		}
		if _, err := pipeline.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
		for i, read := range reads {
			if err := read.Err(); err != nil && !errors.Is(err, redis.Nil) {
				return err
			}
			if read.Val() != batch[i].Value {
				lost = append(lost, batch[i])
			}
		}
	}
	if len(lost) > 0 {
		return fmt.Errorf("%w: %d of %d, such as %s, sent at %s", ErrLost, len(lost), len(acks), lost[0].Key, lost[0].Sent.Format("15:04:05.000"))
	}
	return nil
}
