package clustertest

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// Of two shards, the later one decides.
const partShard, homeShard topology.ShardID = 1, 2

// A span is two shards and a proxy, with fresh keys for one story.
type span struct {
	t *testing.T
	*harness.Group
	// near and far begin the names of keys at the part and at the home.
	near, far string
	client    *redis.Client
}

func startSpan(t *testing.T, programs harness.Options) *harness.Group {
	programs.Shards, programs.Replicas, programs.DefaultFiles, programs.DownAfter = 2, 1, true, calm
	return startProxied(t, programs)
}

func newSpan(t *testing.T, g *harness.Group) span {
	prefix := func(shard topology.ShardID) string {
		return "{" + keyIn(g.Shard(shard)) + "}" + strings.ReplaceAll(t.Name(), "/", ":") + ":"
	}
	return span{t, g, prefix(partShard), prefix(homeShard), g.Proxies[0].Client()}
}

func (s span) nodesOf(shard topology.ShardID) []*harness.Process {
	return append(s.Replicas(shard), s.Master(shard))
}

// transact returns the replies as one text.
func (s span) transact(commands ...[]any) string {
	transaction := s.client.TxPipeline()
	for _, args := range commands {
		transaction.Do(s.t.Context(), args...)
	}
	done, _ := transaction.Exec(s.t.Context()) // Each command has its error.
	var replies []string
	for _, command := range done {
		replies = append(replies, shown(command.(*redis.Cmd).Result()))
	}
	return strings.Join(replies, ", ")
}

func shown(reply any, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(reply)
}

func differs(what, got, want string) error {
	if got != want {
		return fmt.Errorf("%s gave %q, and not %q", what, got, want)
	}
	return nil
}

// stall sends a transaction that counts at the home and has some commands for the part. It returns once the home has
// committed its decision, of which nobody else can hear until resume is called. That returns the replies.
func (s span) stall(commands ...[]any) (resume func() string) {
	s.awaitNoAttempts()
	// This shows that the proxy has its links.
	if err := s.client.Exists(s.t.Context(), s.near, s.far).Err(); err != nil {
		s.t.Fatal(err)
	}
	home, answered := s.Master(homeShard), make(chan string, 1)
	mendShards := s.Network.Between(harness.Reset, s.nodesOf(partShard), s.nodesOf(homeShard))
	mendProxy := s.Network.OneWay(harness.Silence, s.nodesOf(homeShard), s.Proxies)
	go func() { answered <- s.transact(append(commands, []any{"INCR", s.far + "count"})...) }()
	harness.Eventually(s.t, "the home has decided", func() bool { return shown(home.Do("GET", s.far+"count")) == "1" })
	return func() string {
		mendShards()
		mendProxy()
		return <-answered
	}
}

func (s span) awaitNoAttempts() {
	for _, shard := range []topology.ShardID{partShard, homeShard} {
		master := s.Master(shard)
		harness.Eventually(s.t, "earlier attempts have ended", func() bool { return attemptsIn(master.AllInfo()) == noAttempts })
	}
}

// directCommandsWait has each look for a key that the part has yet to make.
func directCommandsWait(s span) (err error) {
	key, part := s.near+"new", s.Master(partShard)
	mustRun(s.t, part.Client(), "RPUSH "+s.near+"names new")
	resume, direct := s.stall([]any{"SET", key, "made"}), span{t: s.t, client: part.Client()}
	asking := func(args ...any) func() string {
		return func() string { return shown(direct.client.Do(s.t.Context(), args...).Result()) }
	}
	looks := []struct {
		name string
		ask  func() string
		want string
	}{
		{"GET", asking("GET", key), "made"},
		{"a transaction", func() string { return direct.transact([]any{"GET", key}) }, "made"},
		{"a script", asking("EVAL", "return redis.call('GET', ARGV[1])", 0, key), "made"},
		{"KEYS", asking("KEYS", key), "[" + key + "]"},
		{"SORT", asking("SORT", s.near+"names", "BY", "nosort", "GET", s.near+"*"), "[made]"},
	}
	verdicts := make(chan error, len(looks))
	for _, look := range looks {
		go func() { verdicts <- differs(look.name, look.ask(), look.want) }()
	}
	harness.Eventually(s.t, "each command waits or has its reply", func() bool {
		return infoNumber(part, "holdfast_reservation_waiters")+len(verdicts) == len(looks)
	})
	err = differs("EXEC", resume(), "OK, 1")
	for range looks {
		err = errors.Join(err, <-verdicts)
	}
	return err
}

func reservedKeyOutlivesItsDeadline(s span) error {
	key, part := s.near+"mortal", s.Master(partShard)
	// A slow machine may pass the deadline before it has reserved the key.
	for life := 250 * time.Millisecond; ; life *= 2 {
		expired, deadline := infoNumber(part, "expired_keys"), time.Now().Add(life)
		for _, name := range []string{key, s.near + "unreserved"} {
			mustRun(s.t, s.client, fmt.Sprint("SET ", name, " old PXAT ", deadline.UnixMilli()))
		}
		resume := s.stall([]any{"PERSIST", key}, []any{"GET", key})
		if time.Until(deadline) > time.Millisecond {
			harness.Eventually(s.t, "keys have expired", func() bool { return infoNumber(part, "expired_keys") > expired })
			return differs("EXEC", resume(), "1, old, 1")
		}
		resume()
		mustRun(s.t, s.client, "DEL "+s.far+"count "+key+" "+s.near+"unreserved")
	}
}

func reservedKeyIsNotEvicted(s span) error {
	key, part := s.near+"victim", s.Master(partShard).Client()
	// No other key has a deadline, so the policy can only pick this one.
	mustRun(s.t, s.client, "SET "+key+" old EX 1000")
	resume := s.stall([]any{"GETDEL", key})
	mustRun(s.t, part, "CONFIG SET maxmemory-policy volatile-random maxmemory 1")
	_ = part.Set(s.t.Context(), s.near+"other", 1, 0) // It tries to evict, whether or not it then has room.
	mustRun(s.t, part, "CONFIG SET maxmemory-policy noeviction maxmemory 0")
	return differs("EXEC", resume(), "old, 1")
}

func partMeetsNoOOM(s span) error {
	part := s.Master(partShard).Client()
	mustRun(s.t, part, "SET "+s.near+"ballast "+strings.Repeat(incompressible(0), 100))
	resume := s.stall([]any{"INCR", s.near + "count"})
	mustRun(s.t, part, "CONFIG SET maxmemory 1")
	defer mustRun(s.t, part, "CONFIG SET maxmemory 0", "DEL "+s.near+"ballast")
	if err := part.Incr(s.t.Context(), s.near+"other").Err(); !redis.IsOOMError(err) {
		s.t.Fatal("the part is not out of memory: ", err)
	}
	return differs("EXEC", resume(), "1, 1")
}

func partMeetsNoChangedACL(s span) error {
	part := s.Master(partShard).Client()
	resume := s.stall([]any{"INCRBY", s.near + "count", 1})
	mustRun(s.t, part, "ACL SETUSER default -incrby")
	defer mustRun(s.t, part, "ACL SETUSER default +incrby")
	if err := part.IncrBy(s.t.Context(), s.near+"other", 1).Err(); !redis.IsPermissionError(err) {
		s.t.Fatal("the part still allows the command: ", err)
	}
	return differs("EXEC", resume(), "1, 1")
}

// slotWithAReservationStays tries to close the move of a slot that has no key yet.
func slotWithAReservationStays(s span) error {
	var key string
	for n := 0; key == "" || s.Status().Group.Owner(slots.Of([]byte(key))).ID != partShard; n++ {
		key = fmt.Sprint("alone", n)
	}
	slot, part, home := int(slots.Of([]byte(key))), s.Master(partShard), s.Master(homeShard)
	resume := s.stall([]any{"INCR", key})
	mustRun(s.t, home.Client(), fmt.Sprint("CLUSTER SETSLOT ", slot, " IMPORTING ", idOf(s.t, part)))
	mustRun(s.t, part.Client(), fmt.Sprint("CLUSTER SETSLOT ", slot, " MIGRATING ", idOf(s.t, home)))
	client, target, closed := home.Client(), idOf(s.t, home), make(chan bool, 1)
	closeMove := func() bool { return client.Do(s.t.Context(), "CLUSTER", "SETSLOT", slot, "NODE", target).Err() == nil }
	go func() { closed <- closeMove() }()
	// Nothing shows that it waits. If it does not, this is time enough.
	for until := time.Now().Add(time.Second); len(closed) == 0 && time.Now().Before(until); {
		time.Sleep(10 * time.Millisecond)
	}
	err := differs("EXEC", resume(), "1, 1")
	if !<-closed {
		host, port, _ := net.SplitHostPort(home.Addr())
		mustRun(s.t, part.Client(), strings.Join([]string{"MIGRATE", host, port, key, "0 30000"}, " "))
		harness.Eventually(s.t, "the slot has moved", closeMove)
	}
	return errors.Join(err, differs("GET after the move", shown(s.client.Get(s.t.Context(), key).Result()), "1"))
}

// attemptSurvives leaves one to the masters, and replaces both first. An earlier attempt must not come back.
func attemptSurvives(replace func(span)) func(span) error {
	return func(s span) error {
		mustRun(s.t, s.client, "MSET "+s.near+"ended 1 "+s.far+"ended 1")
		resume := s.stall([]any{"INCR", s.near + "count"})
		s.Proxies[0].Kill()
		replace(s)
		s.AwaitWhole()
		part := s.Master(partShard)
		err := differs("GET of a key whose reservation had ended", shown(part.Do("GET", s.near+"ended")), "1")
		resume()
		s.Proxies[0].Start()
		s.Proxies[0].AwaitAnswer()
		counts := s.Proxies[0].Client().MGet(s.t.Context(), s.near+"count", s.far+"count")
		return errors.Join(err, differs("MGET", shown(counts.Result()), "[1 1]"))
	}
}

func failOverBoth(s span) {
	for _, shard := range []topology.ShardID{partShard, homeShard} {
		before := s.Shard(shard)
		s.MustCLI("failover", s.Replicas(shard)[0].Addr(), "--yes")
		s.AwaitFailover(before)
	}
}

func restartBoth(s span) { restart(s.Nodes, func(int) {}) }

func restartBothFromSnapshots(s span) {
	for _, node := range s.Nodes {
		rewrites := func() int { return strings.Count(node.Log(), "rewrote the append-only file") }
		before := rewrites()
		mustRun(s.t, node.Client(), "BGREWRITEAOF")
		harness.Eventually(s.t, "the file is rewritten", func() bool { return rewrites() > before })
	}
	restartBoth(s)
}

func moveSeesEarlierCommands(s span) error {
	from, to := s.near+"list", s.far+"list"
	replies := s.transact([]any{"RPUSH", from, "x"}, []any{"LMOVE", from, to, "LEFT", "LEFT"}, []any{"LLEN", from}, []any{"LLEN", to})
	return differs("EXEC", replies, "1, x, 0, 1")
}

// Each of these returns the promise that was broken, and leaves the group fit for the next. Broken variants name theirs.
var spanStories = map[string]func(span) error{
	"direct commands":          directCommandsWait,
	"a deadline":               reservedKeyOutlivesItsDeadline,
	"eviction":                 reservedKeyIsNotEvicted,
	"a full memory":            partMeetsNoOOM,
	"a changed ACL":            partMeetsNoChangedACL,
	"a move key by key":        slotWithAReservationStays,
	"two failovers":            attemptSurvives(failOverBoth),
	"a restart from the logs":  attemptSurvives(restartBoth),
	"a restart from snapshots": attemptSurvives(restartBothFromSnapshots),
	"dependent commands":       moveSeesEarlierCommands,
}

//test:waiting
func TestATransactionOnTwoShardsStaysWholeThrough(t *testing.T) {
	t.Parallel()
	g := startSpan(t, harness.Options{})
	for _, name := range slices.Sorted(maps.Keys(spanStories)) {
		passed := t.Run(name, func(t *testing.T) {
			if err := spanStories[name](newSpan(t, g)); err != nil {
				t.Error(err)
			}
		})
		if !passed {
			return
		}
	}
}
