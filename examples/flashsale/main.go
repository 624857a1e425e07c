// Flashsale lets a hundred buyers race for five items.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast-kv/holdfast/examples/internal/connect"
	"github.com/holdfast-kv/holdfast/examples/internal/flashsale"
)

func main() { connect.Main(run) }

func run(ctx context.Context, client redis.UniversalClient) error {
	sale, err := flashsale.Open(ctx, client, rand.Text(), 5)
	if err != nil {
		return err
	}
	var buyers errgroup.Group
	for buyer := range 100 {
		buyers.Go(func() error {
			if _, err := sale.Buy(ctx, fmt.Sprint("buyer ", buyer)); !errors.Is(err, flashsale.ErrSoldOut) {
				return err
			}
			return nil
		})
	}
	if err := buyers.Wait(); err != nil {
		return err
	}
	shipped, err := sale.Fulfil(ctx, "packer", time.Minute, func(order, buyer string) error {
		fmt.Printf("order %s goes to %s\n", order, buyer)
		return nil
	})
	fmt.Println(shipped, "orders shipped")
	return err
}
