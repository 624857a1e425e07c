package script_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

// together runs a client for each of the keys, which clusterNode serves.
func together(node *nodetest.Node, client func(conn *nodetest.Conn, own, other string)) {
	keys := []string{"a", "d", "e", "h"}
	var running sync.WaitGroup
	for i, key := range keys {
		conn := node.Dial()
		running.Go(func() { client(conn, key, keys[i^1]) })
	}
	running.Wait()
}

func TestNoScriptInAClusterFailsBecauseOfAnotherClient(t *testing.T) {
	node := clusterNode(t)
	together(node, func(conn *nodetest.Conn, own, _ string) {
		for _, call := range []string{"'sort', KEYS[1], 'by', '{'..KEYS[1]..'}*'", "'dbsize'", "'keys', '*'", "'randomkey'", "'info', 'keyspace'"} {
			for range 30 {
				conn.Expect(`EVAL "redis.call('rpush', KEYS[1], 1) redis.call(`+call+`) return 1" 1 `+own, ":1")
				conn.Expect("DBSIZE", ":...")
			}
		}
	})
}

func TestScriptsThatCrossSlotsInOppositeDirectionsAreAtomic(t *testing.T) {
	const transfer = `EVAL "local from, to = redis.call('get', KEYS[1]) or 0, redis.call('get', ARGV[1]) or 0 ` +
		`redis.call('set', KEYS[1], from - 1) redis.call('set', ARGV[1], to + 1) return from + to" 1 %s %s`
	node := clusterNode(t)
	together(node, func(conn *nodetest.Conn, own, other string) {
		for range 200 {
			conn.Expect(fmt.Sprintf(transfer, own, other), ":0")
		}
	})
}

// Each program first keeps to its slot, and then leaves it on all connections at once.
func TestProgramsThatBreakTheirHabitAtOnceAllFinishAndReachTheReplica(t *testing.T) {
	const body = `redis.call('append', KEYS[1], KEYS[1]) for i = 1, 20000 do end ` +
		`if ARGV[1] then redis.call('append', ARGV[1], KEYS[1]) redis.call('dbsize') end return 1`
	node := clusterNode(t)
	mirror, conn := node.Mirror(), node.Dial()
	for round := range 20 {
		run := fmt.Sprintf(`EVAL "%s -- %d" 1 `, body, round)
		if round%2 == 1 {
			// The functions of a library wait for each other, and this one reaches into the slots of those that wait.
			conn.Expect(fmt.Sprintf(`FUNCTION LOAD REPLACE "#!lua name=l\nredis.register_function('f', function(KEYS, ARGV) %s end)"`,
				strings.Replace(body, "redis.call('append', ARGV[1], KEYS[1])", "", 1)), `"l"`)
			run = "FCALL f 1 "
		}
		conn.Expect(run+"a", ":1")
		together(node, func(conn *nodetest.Conn, own, other string) { conn.Expect(run+own+" "+other, ":1") })
	}
	if err := mirror.Check(); err != nil {
		t.Error(err)
	}
}

func TestAScriptThatHasKeptToItsSlotLeavesTheOthersFree(t *testing.T) {
	const spin = `EVAL "redis.call('sort', KEYS[1]) while ARGV[1] do end return 1" 1 a`
	node := clusterNode(t)
	runner, other := node.Dial(), node.Dial()
	other.Expect("CONFIG SET busy-reply-threshold 0", "+OK")
	runner.Expect(spin, ":1")
	runner.Send(spin + " forever")
	wait.Until(t, "the script runs", func() (runs bool) {
		node.Engine.Scripts.Each(func(dispatch.Script, time.Duration) { runs = true })
		return runs
	})
	other.Expect("SET d 1", "+OK")
	other.Expect("CONFIG SET busy-reply-threshold 1", "+OK")
}
