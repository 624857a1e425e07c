// Package flashsale sells a fixed stock, one item to a buyer, and puts the orders on a stream.
package flashsale

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// ErrSoldOut says that the buyer has no order, and that none is left.
var ErrSoldOut = errors.New("sold out")

// One script takes the item and records the order, so neither happens without the other.
var buy = redis.NewScript(`
	local stock, buyers, orders, buyer = KEYS[1], KEYS[2], KEYS[3], ARGV[1]
	local order = redis.call('HGET', buyers, buyer)
	if order or tonumber(redis.call('GET', stock) or 0) < 1 then return order end
	redis.call('DECR', stock)
	order = redis.call('XADD', orders, '*', 'buyer', buyer)
	redis.call('HSET', buyers, buyer, order)
	return order`)

const (
	group     = "fulfilment"
	batchSize = 100
)

// A Sale is the sale of one product.
type Sale struct {
	client                redis.UniversalClient
	stock, buyers, orders string
}

// Open starts a sale, or returns the one of that name as it stands.
func Open(ctx context.Context, client redis.UniversalClient, name string, stock int) (*Sale, error) {
	prefix := "sale:{" + name + "}:"
	s := &Sale{client: client, stock: prefix + "stock", buyers: prefix + "buyers", orders: prefix + "orders"}
	if err := client.XGroupCreateMkStream(ctx, s.orders, group, "0").Err(); err != nil && !redis.HasErrorPrefix(err, "BUSYGROUP") {
		return nil, err
	}
	return s, client.SetNX(ctx, s.stock, stock, 0).Err()
}

// Buy returns the id of the buyer's order, which is the same however often they ask.
func (s *Sale) Buy(ctx context.Context, buyer string) (order string, err error) {
	order, err = buy.Run(ctx, s.client, []string{s.stock, s.buyers, s.orders}, buyer).Text()
	if errors.Is(err, redis.Nil) {
		return "", ErrSoldOut
	}
	return order, err
}

// Fulfil passes some orders to ship, and returns how many. It takes over those that
// another worker has had for longer than patience, so ship may see an order twice.
func (s *Sale) Fulfil(ctx context.Context, worker string, patience time.Duration, ship func(order, buyer string) error) (int, error) {
	_, _, err := s.client.XAutoClaimJustID(ctx, &redis.XAutoClaimArgs{
		Stream: s.orders, Group: group, Consumer: worker, MinIdle: patience, Start: "0", Count: batchSize,
	}).Result()
	if err != nil {
		return 0, err
	}
	// The reply to a read of new orders may be lost. They join the worker's pending
	// ones all the same, so it works from those.
	if _, err := s.read(ctx, worker, ">"); err != nil {
		return 0, err
	}
	pending, err := s.read(ctx, worker, "0")
	for done, order := range pending {
		if err := ship(order.ID, order.Values["buyer"].(string)); err != nil {
			return done, err
		}
		if err := s.client.XAck(ctx, s.orders, group, order.ID).Err(); err != nil {
			return done, err
		}
	}
	return len(pending), err
}

func (s *Sale) read(ctx context.Context, worker, from string) ([]redis.XMessage, error) {
	streams, err := s.client.XReadGroup(ctx, &redis.XReadGroupArgs{
		Group: group, Consumer: worker, Streams: []string{s.orders, from}, Count: batchSize, Block: -1,
	}).Result()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return streams[0].Messages, nil
}
