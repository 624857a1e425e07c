package clustertest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

const (
	backedUpAccounts     = 12
	backupsAmidTransfers = 12
)

func TestNoBackupHoldsHalfATransaction(t *testing.T) {
	t.Parallel()
	if err := backUpAmidTransfers(t, ""); err != nil {
		t.Fatal(err)
	}
}

// backUpAmidTransfers is a story. It takes two backups at a time, which must not wait for each other for ever.
func backUpAmidTransfers(t *testing.T, program string) error {
	g := harness.Start(t, harness.Options{Shards: 3, Proxies: 1, NodeProgram: program})
	client, accounts := openAccounts(t, g)
	stop := transferAmong(t, client, accounts)
	defer stop()
	dirs := make([]string, backupsAmidTransfers)
	for i := 0; i < len(dirs); i += 2 {
		dirs[i], dirs[i+1] = filepath.Join(t.TempDir(), "first"), filepath.Join(t.TempDir(), "second")
		beside := g.StartCLI("backup", dirs[i])
		g.MustCLI("backup", dirs[i+1])
		beside.AwaitOutput("Saved")
	}
	stop()

	seen := map[string]bool{}
	for _, dir := range dirs {
		g.MustCLI("restore", dir, "--merge", "--yes")
		balances, err := balanced(t, client, accounts)
		if err != nil {
			return err
		}
		seen[balances] = true
	}
	if len(seen) < len(dirs)/2 {
		t.Errorf("only %d of %d backups differ, so transfers did not go on", len(seen), len(dirs))
	}
	return nil
}

func openAccounts(t *testing.T, g *harness.Group) (client *redis.Client, accounts []string) {
	client = redis.NewClient(&redis.Options{Addr: g.Proxies[0].Addr(), MaxRetries: -1, ReadTimeout: time.Minute})
	t.Cleanup(func() { client.Close() })
	for n := range backedUpAccounts {
		accounts = append(accounts, fmt.Sprint("account-", n))
		client.Set(t.Context(), accounts[n], 0, 0)
	}
	return client, accounts
}

// balanced returns the balances, and an error unless they add up to nothing.
func balanced(t *testing.T, client *redis.Client, accounts []string) (string, error) {
	balances, err := client.MGet(t.Context(), accounts...).Result()
	if err != nil {
		t.Fatal(err)
	}
	sum := 0
	for _, balance := range balances {
		amount, _ := strconv.Atoi(fmt.Sprint(balance))
		sum += amount
	}
	if sum != 0 {
		return "", fmt.Errorf("the balances of a backup add up to %d: %v", sum, balances)
	}
	return fmt.Sprint(balances), nil
}

// transferAmong has clients pay from one account to two others, and allows them no error.
func transferAmong(t *testing.T, client *redis.Client, accounts []string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var payers sync.WaitGroup
	for range 6 {
		payers.Go(func() {
			for ctx.Err() == nil {
				chosen, amount, transfer := rand.Perm(len(accounts)), 1+rand.Int64N(1000), client.TxPipeline()
				transfer.DecrBy(ctx, accounts[chosen[0]], 2*amount)
				transfer.IncrBy(ctx, accounts[chosen[1]], amount)
				transfer.IncrBy(ctx, accounts[chosen[2]], amount)
				if _, err := transfer.Exec(t.Context()); err != nil {
					t.Error("a transfer failed: ", err)
					return
				}
			}
		})
	}
	return func() {
		cancel()
		payers.Wait()
	}
}
