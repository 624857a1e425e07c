// Package workload keeps clients busy, and records what they were promised. It
// knows nothing of faults, and judges nothing.
package workload

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	writers    = 4
	contenders = 3
	// pause leaves the machine's cores to the servers.
	pause = 3 * time.Millisecond
)

// An Ack is a write that a server acknowledged.
type Ack struct {
	Key, Value string
	// Sent is when the client began to send it.
	Sent time.Time
}

// A History is what the clients were told.
type History struct {
	// Writes are SETs, each to a key of its own.
	Writes []Ack
	// Grants are SET NX that answered OK. No lock is ever released.
	Grants []Ack
	// Errors are what the clients saw after their own retries.
	Errors []error
}

// A Run is a workload in progress.
type Run struct {
	name    string
	client  redis.UniversalClient
	stop    context.CancelFunc
	running sync.WaitGroup

	// mu guards history.
	mu      sync.Mutex
	history History
}

// Start starts writers, and clients that contend for one lock after another.
// They stop when ctx ends. Runs with the same name contend for the same locks.
func Start(ctx context.Context, name string, client redis.UniversalClient) *Run {
	r := &Run{name: name, client: client}
	ctx, r.stop = context.WithCancel(ctx)
	run := time.Now().UnixNano()
	for i := range writers {
		r.running.Go(func() { r.write(ctx, fmt.Sprint(run, "-", i)) })
	}
	for i := range contenders {
		r.running.Go(func() { r.contend(ctx, fmt.Sprint(run, "-", i)) })
	}
	return r
}

// Stop waits for the commands under way, and returns the history.
func (r *Run) Stop() History {
	r.stop()
	r.running.Wait()
	return r.history
}

// WritesSince returns the keys of the acknowledged writes that were sent after a moment.
func (r *Run) WritesSince(moment time.Time) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var keys []string
	for _, ack := range r.history.Writes {
		if ack.Sent.After(moment) {
			keys = append(keys, ack.Key)
		}
	}
	return keys
}

func (r *Run) write(ctx context.Context, writer string) {
	for n := 0; ctx.Err() == nil; n++ {
		ack := Ack{Key: fmt.Sprintf("%s:write:%s:%d", r.name, writer, n), Value: fmt.Sprint(n), Sent: time.Now()}
		err := r.client.Set(context.WithoutCancel(ctx), ack.Key, ack.Value, 0).Err()
		r.record(ctx, &r.history.Writes, ack, err == nil, err)
	}
}

// contend asks for each lock until it is told yes or no.
func (r *Run) contend(ctx context.Context, owner string) {
	for n := 0; ctx.Err() == nil; {
		ack := Ack{Key: fmt.Sprintf("%s:lock:%d", r.name, n), Value: owner, Sent: time.Now()}
		granted, err := r.client.SetNX(context.WithoutCancel(ctx), ack.Key, ack.Value, 0).Result()
		r.record(ctx, &r.history.Grants, ack, granted, err)
		if err == nil {
			n++
		}
	}
}

func (r *Run) record(ctx context.Context, acks *[]Ack, ack Ack, acknowledged bool, err error) {
	r.mu.Lock()
	if acknowledged {
		*acks = append(*acks, ack)
	}
	if err != nil {
		r.history.Errors = append(r.history.Errors, err)
	}
	r.mu.Unlock()
	if err == nil {
		time.Sleep(pause)
		return
	}
	// Left to itself, go-redis keeps to a master that has gone silent until its next periodic refresh.
	if cluster, ok := r.client.(*redis.ClusterClient); ok {
		cluster.ReloadState(ctx)
	}
	time.Sleep(7 * pause)
}
