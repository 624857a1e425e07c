// Cache shows which reads reach the database.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/examples/internal/cache"
	"github.com/holdfast-kv/holdfast/examples/internal/connect"
)

func main() { connect.Main(run) }

func run(ctx context.Context, client redis.UniversalClient) error {
	database := map[string]string{"tea": "3.50"}
	prices := &cache.Cache{Client: client, Name: rand.Text(), TTL: time.Minute, Load: func(_ context.Context, id string) (string, error) {
		fmt.Println("  the database is asked for", id)
		if price, ok := database[id]; ok {
			return price, nil
		}
		return "", cache.ErrNotFound
	}}
	show := func(id string) error {
		price, err := prices.Get(ctx, id)
		if errors.Is(err, cache.ErrNotFound) {
			price, err = "not sold here", nil
		}
		fmt.Println(id, "is", price)
		return err
	}
	if err := errors.Join(prices.Admit(ctx, "tea"), show("tea"), show("tea"), show("gold")); err != nil {
		return err
	}
	database["tea"] = "4.00"
	return errors.Join(prices.Changed(ctx, "tea"), show("tea"))
}
