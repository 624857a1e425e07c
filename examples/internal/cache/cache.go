// Package cache is cache-aside that shields its database from ids that do not exist
// (penetration), from a hot entry's expiry (breakdown) and from many at once (avalanche).
package cache

import (
	"context"
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"
)

// ErrNotFound says that the database has no such id. Load returns it too.
var ErrNotFound = errors.New("not found")

// An entry is a hash of a state and a value. While it is being rebuilt, its state is
// the builder's token. Changed deletes that too, so a value that was loaded before
// the change is never stored after it.
var (
	lookUp = redis.NewScript(`
		local entry, token, ttl = KEYS[1], ARGV[1], ARGV[2]
		if redis.call('EXISTS', entry) == 0 then
			redis.call('HSET', entry, 'state', token, 'value', '')
			redis.call('PEXPIRE', entry, ttl)
		end
		return redis.call('HMGET', entry, 'state', 'value')`)

	fill = redis.NewScript(`
		local entry, token, state, value, ttl = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4]
		if redis.call('HGET', entry, 'state') ~= token then return 0 end
		redis.call('HSET', entry, 'state', state, 'value', value)
		return redis.call('PEXPIRE', entry, ttl)`)
)

const (
	found, missing = "found", "missing"
	// rebuildTime is how long a builder that died holds up the other readers.
	rebuildTime  = 30 * time.Second
	pollInterval = 10 * time.Millisecond
)

// A Cache stands before one table of a database.
type Cache struct {
	Client redis.UniversalClient
	Name   string
	// An entry lives for TTL and up to a fifth more, or a tenth of that if its id is missing.
	TTL time.Duration
	// Load reads the database.
	Load func(ctx context.Context, id string) (string, error)
}

func (c *Cache) filter() string { return "cache:" + c.Name + ":ids" }

func (c *Cache) entry(id string) string { return "cache:" + c.Name + ":entry:" + id }

// Admit must be given every id that the database has, and a new one before it is inserted.
func (c *Cache) Admit(ctx context.Context, ids ...any) error {
	return c.Client.BFInsert(ctx, c.filter(), &redis.BFInsertOptions{Capacity: 100_000, Error: 0.001}, ids...).Err()
}

// Changed must follow each insert, update and delete in the database.
func (c *Cache) Changed(ctx context.Context, id string) error {
	return c.Client.Del(ctx, c.entry(id)).Err()
}

// Get returns an id's value. Of all the readers that miss it, one goes to the database.
func (c *Cache) Get(ctx context.Context, id string) (string, error) {
	mayExist, err := c.Client.BFExists(ctx, c.filter(), id).Result()
	if err != nil {
		return "", err
	}
	if !mayExist {
		return "", ErrNotFound
	}
	for token := rand.Text(); ; time.Sleep(pollInterval) {
		entry, err := lookUp.Run(ctx, c.Client, []string{c.entry(id)}, token, rebuildTime.Milliseconds()).StringSlice()
		if err != nil {
			return "", err
		}
		switch state, value := entry[0], entry[1]; state {
		case found:
			return value, nil
		case missing:
			return "", ErrNotFound
		case token:
			return c.rebuild(ctx, id, token)
		}
	}
}

func (c *Cache) rebuild(ctx context.Context, id, token string) (string, error) {
	value, err := c.Load(ctx, id)
	state, ttl := found, c.TTL+mathrand.N(c.TTL/5)
	if errors.Is(err, ErrNotFound) {
		state, ttl = missing, ttl/10
	} else if err != nil {
		ttl = 0 // That deletes the entry, so that the next reader tries.
	}
	stored := fill.Run(context.WithoutCancel(ctx), c.Client, []string{c.entry(id)}, token, state, value, ttl.Milliseconds())
	return value, errors.Join(err, stored.Err())
}
