// Lock lets three workers take turns.
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast-kv/holdfast/examples/internal/connect"
	"github.com/holdfast-kv/holdfast/examples/internal/lock"
)

func main() { connect.Main(run) }

func run(ctx context.Context, client redis.UniversalClient) error {
	var workers errgroup.Group
	for worker := range 3 {
		l := lock.New(client, "report", 30*time.Second)
		workers.Go(func() error {
			return l.Do(ctx, func(ctx context.Context, fence int64) error {
				fmt.Printf("worker %d has the lock, with fence %d\n", worker, fence)
				return l.Do(ctx, func(_ context.Context, fence int64) error {
					fmt.Printf("worker %d has entered again, with fence %d\n", worker, fence)
					return nil
				})
			})
		})
	}
	return workers.Wait()
}
