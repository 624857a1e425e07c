package clients

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/redis/rueidis"
)

type rueidisClient struct {
	rueidis.Client
	ctx context.Context
}

func startRueidis(t *testing.T, d deployment) application {
	options := rueidis.ClientOption{InitAddress: d.addresses, SelectDB: d.database}
	if d.way == sentinel {
		options.Sentinel.MasterSet = group
	}
	client, err := rueidis.NewClient(options)
	must(t, "connecting", err)
	t.Cleanup(client.Close)
	return rueidisClient{client, t.Context()}
}

func (c rueidisClient) set(key, value string) error {
	return c.Do(c.ctx, c.B().Set().Key(key).Value(value).Build().ToRetryable()).Error()
}

func (c rueidisClient) getCached(key string) rueidis.RedisResult {
	return c.DoCache(c.ctx, c.B().Get().Key(key).Cache(), time.Hour)
}

func (c rueidisClient) put(n int) error { return c.set(itemKey(n), fmt.Sprint(n)) }

func (c rueidisClient) find(n int) error {
	return expect(c.getCached(itemKey(n)).ToString())(fmt.Sprint(n))
}

func (c rueidisClient) send(n int) error {
	replies := c.DoMulti(c.ctx, c.B().Incr().Key("sent").Build(), c.B().Rpush().Key("numbers").Element(fmt.Sprint(n)).Build())
	return errors.Join(
		expect(replies[0].AsInt64())(fmt.Sprint(n+1)),
		replies[1].Error(),
		// An invalidation that a failover lost would leave this stale for good.
		retry(func() error { return expect(c.getCached("sent").ToString())(fmt.Sprint(n + 1)) }),
	)
}

func (c rueidisClient) receive(n int) error {
	return expect(c.Do(c.ctx, c.B().Blpop().Key("numbers").Timeout(0).Build()).AsStrSlice())(fmt.Sprintf("[numbers %d]", n))
}

func (c rueidisClient) settle(total int) error {
	return errors.Join(
		expect(c.getCached("sent").ToString())(fmt.Sprint(total)),
		expect(c.Do(c.ctx, c.B().Llen().Key("numbers").Build()).AsInt64())("0"),
	)
}

func (c rueidisClient) exercise() error {
	replies := c.DoMulti(c.ctx,
		c.B().Hset().Key("user").FieldValue().FieldValue("name", "Ada").Build(),
		c.B().Rpush().Key("queue").Element("job").Build(),
		c.B().Hgetall().Key("user").Build())
	script := rueidis.NewLuaScript("return {KEYS[1], ARGV[1]}")
	return errors.Join(
		expect(replies[2].AsStrMap())("map[name:Ada]"),
		expect(c.Do(c.ctx, c.B().Blpop().Key("queue").Timeout(1).Build()).AsStrSlice())("[queue job]"),
		expect(script.Exec(c.ctx, c, []string{"key"}, []string{"argument"}).AsStrSlice())("[key argument]"),
		c.changeCached("first"),
		c.changeCached("second"),
	)
}

// changeCached checks that a write reaches the cache, which then serves it.
func (c rueidisClient) changeCached(value string) error {
	return errors.Join(
		c.set("cached", value),
		retry(func() error { return expect(c.getCached("cached").ToString())(value) }),
		retry(func() error { return expect(c.getCached("cached").IsCacheHit(), nil)("true") }),
	)
}
