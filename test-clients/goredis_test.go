package clients

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// expect compares a result with how it should print.
func expect[T any](got T, err error) func(want string) error {
	return func(want string) error {
		if err == nil && fmt.Sprint(got) != want {
			return fmt.Errorf("got %v, want %s", got, want)
		}
		return err
	}
}

func itemKey(n int) string { return fmt.Sprint("item:", n) }

type goRedis struct {
	redis.UniversalClient
	ctx context.Context
}

func dialGoRedis(t *testing.T, d deployment) redis.UniversalClient {
	// A handshake on a connection that has died is retried too, in vain, so MaxRetries is the smaller.
	const retries, redirects = 20, 50
	const minBackoff, maxBackoff = 20 * time.Millisecond, 500 * time.Millisecond
	var client redis.UniversalClient
	switch d.way {
	case proxy:
		client = redis.NewClient(&redis.Options{Addr: d.addresses[0], DB: d.database, ReadTimeout: 35 * time.Second})
	case standalone:
		client = redis.NewClient(&redis.Options{
			Addr: d.addresses[0], MaxRetries: retries, MinRetryBackoff: minBackoff, MaxRetryBackoff: maxBackoff,
		})
	case sentinel:
		client = redis.NewFailoverClient(&redis.FailoverOptions{
			MasterName: group, SentinelAddrs: d.addresses, MaxRetries: retries, MinRetryBackoff: minBackoff, MaxRetryBackoff: maxBackoff,
		})
	case cluster:
		client = redis.NewClusterClient(&redis.ClusterOptions{
			Addrs: d.addresses, MaxRedirects: redirects, MinRetryBackoff: minBackoff, MaxRetryBackoff: maxBackoff,
			// With the default of a minute, the retries run out before the client learns of the new master.
			ClusterStateReloadInterval: 500 * time.Millisecond,
		})
	}
	t.Cleanup(func() { client.Close() })
	return client
}

func startGoRedis(t *testing.T, d deployment) application {
	return goRedis{dialGoRedis(t, d), t.Context()}
}

func (c goRedis) put(n int) error  { return c.Set(c.ctx, itemKey(n), n, time.Hour).Err() }
func (c goRedis) find(n int) error { return expect(c.Get(c.ctx, itemKey(n)).Result())(fmt.Sprint(n)) }

func (c goRedis) send(n int) error {
	var counted *redis.IntCmd
	_, err := c.TxPipelined(c.ctx, func(p redis.Pipeliner) error {
		counted = p.Incr(c.ctx, "transactions")
		return nil
	})
	return errors.Join(
		expect(counted.Val(), err)(fmt.Sprint(n+1)),
		expect(c.Incr(c.ctx, "sent").Result())(fmt.Sprint(n+1)),
		c.RPush(c.ctx, "numbers", n).Err(),
	)
}

func (c goRedis) receive(n int) error {
	return expect(c.BLPop(c.ctx, 0, "numbers").Result())(fmt.Sprintf("[numbers %d]", n))
}

func (c goRedis) settle(total int) error {
	return errors.Join(expect(c.Get(c.ctx, "sent").Result())(fmt.Sprint(total)), expect(c.LLen(c.ctx, "numbers").Result())("0"))
}

func (c goRedis) exercise() error {
	_, pipelineErr := c.Pipelined(c.ctx, func(p redis.Pipeliner) error {
		p.HSet(c.ctx, "user", "name", "Ada", "age", 36)
		p.ZAdd(c.ctx, "scores", redis.Z{Score: 1.5, Member: "a"})
		p.RPush(c.ctx, "queue", "job")
		p.Set(c.ctx, "counter", 1, 0)
		return nil
	})
	increment := func(tx *redis.Tx) error {
		_, err := tx.TxPipelined(c.ctx, func(p redis.Pipeliner) error { return p.Incr(c.ctx, "counter").Err() })
		return err
	}
	return errors.Join(
		pipelineErr,
		expect(c.HGetAll(c.ctx, "user").Result())("map[age:36 name:Ada]"),
		expect(c.ZRangeWithScores(c.ctx, "scores", 0, -1).Result())("[{1.5 a}]"),
		expect(c.BLPop(c.ctx, time.Second, "queue").Result())("[queue job]"),
		c.Watch(c.ctx, increment, "counter"),
		expect(redis.NewScript("return redis.call('INCRBY', KEYS[1], ARGV[1])").Run(c.ctx, c, []string{"counter"}, 5).Result())("7"),
		c.publishAndReceive(),
	)
}

func (c goRedis) publishAndReceive() error {
	subscription := c.Subscribe(c.ctx, "news")
	defer subscription.Close()
	_, err := subscription.ReceiveTimeout(c.ctx, patience)
	if err = errors.Join(err, c.Publish(c.ctx, "news", "hello").Err()); err != nil {
		return err
	}
	return expect(subscription.ReceiveTimeout(c.ctx, patience))("Message<news: hello>")
}
