// Delayqueue schedules two jobs, and runs each when it is due.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/examples/internal/connect"
	"github.com/holdfast-kv/holdfast/examples/internal/delayqueue"
)

func main() { connect.Main(run) }

func run(ctx context.Context, client redis.UniversalClient) error {
	queue := &delayqueue.Queue{Client: client, Name: "mail", Lease: time.Minute}
	err := errors.Join(
		queue.Schedule(ctx, rand.Text(), "the reminder", time.Second),
		queue.Schedule(ctx, rand.Text(), "the welcome", 0),
	)
	for left := 2; left > 0 && err == nil; time.Sleep(50 * time.Millisecond) {
		_, err = queue.RunNext(ctx, func(_, payload string) error {
			fmt.Println("sending", payload)
			left--
			return nil
		})
	}
	return err
}
