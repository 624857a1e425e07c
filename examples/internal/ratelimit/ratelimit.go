// Package ratelimit allows each user some requests in any window of time.
package ratelimit

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/redis/go-redis/v9"
)

// The allowed requests are a sorted set of ids by time. The time is the server's, so
// the clocks of its clients need not agree.
var allow = redis.NewScript(`
	local allowed, request, limit, window = KEYS[1], ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
	local time = redis.call('TIME')
	local now = time[1] * 1000 + math.floor(time[2] / 1000)
	redis.call('ZREMRANGEBYSCORE', allowed, '-inf', now - window)
	if redis.call('ZSCORE', allowed, request) then return 0 end
	if redis.call('ZCARD', allowed) >= limit then
		local oldest = redis.call('ZRANGE', allowed, 0, 0, 'WITHSCORES')[2]
		return oldest + window - now
	end
	redis.call('ZADD', allowed, now, request)
	redis.call('PEXPIRE', allowed, window)
	return 0`)

// A Limiter allows Limit requests, at least one, in any Window.
type Limiter struct {
	Client redis.UniversalClient
	Name   string
	Limit  int
	Window time.Duration
}

// Allow counts a request and returns 0, or returns how long the user must wait.
func (l *Limiter) Allow(ctx context.Context, user string) (wait time.Duration, err error) {
	key := "limit:" + l.Name + ":" + user
	milliseconds, err := allow.Run(ctx, l.Client, []string{key}, rand.Text(), l.Limit, l.Window.Milliseconds()).Int64()
	return time.Duration(milliseconds) * time.Millisecond, err
}
