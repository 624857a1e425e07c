package examples

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/examples/internal/cache"
	"github.com/holdfast-kv/holdfast/examples/internal/delayqueue"
	"github.com/holdfast-kv/holdfast/examples/internal/flashsale"
	"github.com/holdfast-kv/holdfast/examples/internal/lock"
	"github.com/holdfast-kv/holdfast/examples/internal/ratelimit"
)

var errCrash = errors.New("the worker has crashed")

func testRenewal(t *testing.T, client redis.UniversalClient) {
	const key = "lock:{renewed}"
	err := lock.New(client, "renewed", 3*time.Second).Do(t.Context(), func(ctx context.Context, _ int64) error {
		first := client.PExpireTime(ctx, key).Val()
		harness.Eventually(t, "the lock is renewed", func() bool { return client.PExpireTime(ctx, key).Val() > first })
		must(t, client.Del(ctx, key).Err())
		must(t, client.HSet(t.Context(), key, "owner", "another", "fence", 2).Err())
		<-ctx.Done()
		return nil
	})
	if owner := client.HGet(t.Context(), key, "owner").Val(); !errors.Is(err, lock.ErrLost) || owner != "another" {
		t.Errorf("got %v, and the owner is %q", err, owner)
	}
}

func testTakeover(t *testing.T, client redis.UniversalClient) {
	sale, err := flashsale.Open(t.Context(), client, "takeover", 1)
	if err != nil {
		t.Fatal(err)
	}
	_, err = sale.Buy(t.Context(), "buyer")
	must(t, err)
	if _, err := sale.Fulfil(t.Context(), "dead", time.Hour, func(_, _ string) error { return errCrash }); !errors.Is(err, errCrash) {
		t.Fatal(err)
	}
	for _, turn := range []struct {
		patience time.Duration
		want     int
	}{{time.Hour, 0}, {0, 1}, {0, 0}} {
		if got, err := sale.Fulfil(t.Context(), "next", turn.patience, func(_, _ string) error { return nil }); got != turn.want || err != nil {
			t.Errorf("%+v: got %d and %v", turn, got, err)
		}
	}
}

func testShielding(t *testing.T, client redis.UniversalClient) {
	const rows = 10
	var loads atomic.Int64
	c := &cache.Cache{Client: client, Name: "shield", TTL: time.Hour, Load: func(_ context.Context, id string) (string, error) {
		if loads.Add(1); id == "deleted" {
			return "", cache.ErrNotFound
		}
		time.Sleep(20 * time.Millisecond) // Other readers come meanwhile.
		return id, nil
	}}
	must(t, c.Admit(t.Context(), "deleted", 0, 1, 2, 3, 4, 5, 6, 7, 8, 9))
	var readers sync.WaitGroup
	for reader := range 5 * rows {
		readers.Go(func() {
			if got, err := c.Get(t.Context(), fmt.Sprint(reader%rows)); got != fmt.Sprint(reader%rows) {
				t.Errorf("reader %d got %q and %v", reader, got, err)
			}
			for _, id := range []string{"deleted", fmt.Sprint("invented ", reader)} {
				if _, err := c.Get(t.Context(), id); !errors.Is(err, cache.ErrNotFound) {
					t.Errorf("%s: got %v", id, err)
				}
			}
		})
	}
	readers.Wait()
	minutes := map[time.Duration]bool{}
	for row := range rows {
		minutes[client.TTL(t.Context(), fmt.Sprint("cache:shield:entry:", row)).Val()/time.Minute] = true
	}
	if loads.Load() != rows+1 || len(minutes) < 3 {
		t.Errorf("the database was read %d times, and the entries expire in %d different minutes", loads.Load(), len(minutes))
	}
}

func testLateFill(t *testing.T, client redis.UniversalClient) {
	c, loads := &cache.Cache{Client: client, Name: "late", TTL: time.Hour}, 0
	c.Load = func(ctx context.Context, id string) (string, error) {
		switch loads++; loads {
		case 1:
			return "", errCrash
		case 2:
			return "old", c.Changed(ctx, id)
		}
		return "new", nil
	}
	must(t, c.Admit(t.Context(), "row"))
	for _, want := range []string{"", "old", "new"} {
		if got, err := c.Get(t.Context(), "row"); got != want || (want == "") != errors.Is(err, errCrash) {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}

func testWindow(t *testing.T, client redis.UniversalClient) {
	limiter, start := &ratelimit.Limiter{Client: client, Name: "window", Limit: 1, Window: 300 * time.Millisecond}, time.Now()
	for range 2 {
		harness.Eventually(t, "a request is allowed", func() bool {
			wait, err := limiter.Allow(t.Context(), "user")
			if err != nil || wait < 0 || wait > limiter.Window {
				t.Fatalf("got a wait of %v and %v", wait, err)
			}
			return wait == 0
		})
	}
	if took := time.Since(start); took < limiter.Window-time.Millisecond {
		t.Errorf("two requests were allowed in %v", took)
	}
}

func testRedelivery(t *testing.T, client redis.UniversalClient) {
	queue := &delayqueue.Queue{Client: client, Name: "redelivery", Lease: 200 * time.Millisecond}
	must(t, queue.Schedule(t.Context(), "job", "payload", 0))
	for _, outcome := range []error{errCrash, nil} {
		harness.Eventually(t, "the job runs", func() bool {
			ran, _ := queue.RunNext(t.Context(), func(_, _ string) error { return outcome })
			return ran
		})
	}
	must(t, queue.Schedule(t.Context(), "job", "payload", 0))
	if left := client.Exists(t.Context(), "queue:{redelivery}:due", "queue:{redelivery}:payloads").Val(); left != 0 {
		t.Error("a job that was done is in the queue")
	}
}
