// Package lock is a lock with an owner token, renewal, re-entry and a fencing number.
package lock

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// ErrLost says that the lock could not be renewed in time, so another may have it.
var ErrLost = errors.New("the lock was lost")

// The lock is a hash of its owner, its fencing number, and a field for each entry.
// A count of entries would go wrong whenever a command ran twice.
var (
	acquire = redis.NewScript(`
		local lock, counter, owner, entry, ttl = KEYS[1], KEYS[2], ARGV[1], ARGV[2], ARGV[3]
		local holder = redis.call('HGET', lock, 'owner')
		if not holder then
			redis.call('HSET', lock, 'owner', owner, 'fence', redis.call('INCR', counter))
		elseif holder ~= owner then
			return 0
		end
		redis.call('HSET', lock, entry, 1)
		redis.call('PEXPIRE', lock, ttl)
		return redis.call('HGET', lock, 'fence')`)

	renew = redis.NewScript(`
		local lock, entry, ttl = KEYS[1], ARGV[1], ARGV[2]
		if redis.call('HEXISTS', lock, entry) == 0 then return 0 end
		return redis.call('PEXPIRE', lock, ttl)`)

	release = redis.NewScript(`
		local lock, entry = KEYS[1], ARGV[1]
		if redis.call('HDEL', lock, entry) == 1 and redis.call('HLEN', lock) == 2 then
			redis.call('DEL', lock)
		end
		return 1`)
)

const pollInterval = 20 * time.Millisecond

// A Lock is one owner's handle on a name. Goroutines that share one do not exclude each other.
type Lock struct {
	client redis.UniversalClient
	keys   []string
	owner  string
	ttl    time.Duration
}

// New returns a new owner. If it dies, the lock is free after ttl, which should
// be well above the time of a failover.
func New(client redis.UniversalClient, name string, ttl time.Duration) *Lock {
	key := "lock:{" + name + "}"
	return &Lock{client: client, keys: []string{key, key + ":fence"}, owner: rand.Text(), ttl: ttl}
}

// Do waits for the lock, and holds it while work runs. work may call Do again.
//
// work's context ends if the lock is lost. A process can be paused before it sees
// that, so what it writes to must refuse a fence below the highest it has seen.
func (l *Lock) Do(ctx context.Context, work func(ctx context.Context, fence int64) error) error {
	entry := rand.Text()
	fence, sentAt, err := l.wait(ctx, entry)
	if err == nil {
		held, end := context.WithCancelCause(ctx)
		var renewing sync.WaitGroup
		renewing.Go(func() { l.keep(held, entry, sentAt, func() { end(ErrLost) }) })
		err = errors.Join(work(held, fence), context.Cause(held))
		end(nil)
		renewing.Wait()
	}
	// Even an acquire that failed may have run.
	return errors.Join(err, release.Run(context.WithoutCancel(ctx), l.client, l.keys, entry).Err())
}

func (l *Lock) wait(ctx context.Context, entry string) (fence int64, sentAt time.Time, err error) {
	for ; ; time.Sleep(pollInterval) {
		sentAt = time.Now()
		fence, err = acquire.Run(ctx, l.client, l.keys, l.owner, entry, l.ttl.Milliseconds()).Int64()
		if fence > 0 || err != nil {
			return fence, sentAt, err
		}
	}
}

// keep renews the lock until ctx ends. Time counts from when a command was sent,
// because the server may have run it long before its reply came.
func (l *Lock) keep(ctx context.Context, entry string, sentAt time.Time, lost func()) {
	expiry := time.AfterFunc(l.ttl-time.Since(sentAt), lost)
	defer expiry.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(l.ttl / 4):
		}
		sentAt = time.Now()
		switch renewed, err := renew.Run(ctx, l.client, l.keys, entry, l.ttl.Milliseconds()).Bool(); {
		case renewed:
			expiry.Reset(l.ttl - time.Since(sentAt))
		case err == nil:
			lost()
		}
	}
}
