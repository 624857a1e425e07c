// Ratelimit sends five requests where three a minute are allowed.
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/examples/internal/connect"
	"github.com/holdfast-kv/holdfast/examples/internal/ratelimit"
)

func main() { connect.Main(run) }

func run(ctx context.Context, client redis.UniversalClient) error {
	logins, user := &ratelimit.Limiter{Client: client, Name: "logins", Limit: 3, Window: time.Minute}, rand.Text()
	for request := 1; request <= 5; request++ {
		switch wait, err := logins.Allow(ctx, user); {
		case err != nil:
			return err
		case wait > 0:
			fmt.Printf("request %d must wait %v\n", request, wait)
		default:
			fmt.Printf("request %d is allowed\n", request)
		}
	}
	return nil
}
