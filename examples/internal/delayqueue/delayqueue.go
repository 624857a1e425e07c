// Package delayqueue runs each job at least once, and not before its time.
package delayqueue

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// A job stays in a sorted set, by when it is due, until it is done. To claim it is
// only to put that time off, so no crash and no lost reply can drop it.
const now = `
	local time = redis.call('TIME')
	local now = time[1] * 1000 + math.floor(time[2] / 1000)`

var (
	schedule = redis.NewScript(now + `
		local due, payloads, seen, id, payload, delay, memory = KEYS[1], KEYS[2], KEYS[3], ARGV[1], ARGV[2], ARGV[3], ARGV[4]
		if redis.call('SET', seen, 1, 'NX', 'PX', delay + memory) then
			redis.call('ZADD', due, now + delay, id)
			redis.call('HSET', payloads, id, payload)
		end
		return 1`)

	// A claim that runs twice gets the same job from its receipt.
	claim = redis.NewScript(now + `
		local due, payloads, receipt, lease = KEYS[1], KEYS[2], KEYS[3], ARGV[1]
		local id = redis.call('GET', receipt) or redis.call('ZRANGE', due, '-inf', now, 'BYSCORE', 'LIMIT', 0, 1)[1]
		local payload = id and redis.call('HGET', payloads, id)
		if not payload then return false end
		redis.call('ZADD', due, now + lease, id)
		redis.call('SET', receipt, id, 'PX', lease)
		return {id, payload}`)

	finish = redis.NewScript(`
		local due, payloads, id = KEYS[1], KEYS[2], ARGV[1]
		redis.call('ZREM', due, id)
		return redis.call('HDEL', payloads, id)`)
)

// idMemory is how long after a job is due its id cannot be scheduled again.
const idMemory = time.Hour

// A Queue holds jobs until they are done.
type Queue struct {
	Client redis.UniversalClient
	Name   string
	// Lease is how long a worker has a job to itself.
	Lease time.Duration
}

func (q *Queue) keys(own string) []string {
	prefix := "queue:{" + q.Name + "}:"
	return []string{prefix + "due", prefix + "payloads", prefix + own}
}

// Schedule adds a job, unless one of that id has been added.
func (q *Queue) Schedule(ctx context.Context, id, payload string, delay time.Duration) error {
	return schedule.Run(ctx, q.Client, q.keys("seen:"+id), id, payload, delay.Milliseconds(), idMemory.Milliseconds()).Err()
}

// RunNext runs the job that has been due for longest, and reports whether there was
// one. If run fails or outlasts the lease, the job runs again.
func (q *Queue) RunNext(ctx context.Context, run func(id, payload string) error) (bool, error) {
	keys := q.keys("receipt:" + rand.Text())
	job, err := claim.Run(ctx, q.Client, keys, q.Lease.Milliseconds()).StringSlice()
	if errors.Is(err, redis.Nil) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if err := run(job[0], job[1]); err != nil {
		return true, err
	}
	return true, finish.Run(ctx, q.Client, keys, job[0]).Err()
}
