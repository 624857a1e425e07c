package sentinel

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/process/daemon"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

func TestHandshakesInBothProtocols(t *testing.T) {
	t.Parallel()
	c := startQuorum(t, 1).connect(0)
	c.expect("PING", "+PONG")
	c.expect("HELLO 4", "-NOPROTO unsupported protocol version")
	c.expect("HELLO", `["server", "redis", "version", "7.4.0", "proto", :2, "id", :…, "mode", "sentinel", "modules", []]`)
	c.expect("SENTINEL get-master-addr-by-name nobody", "*nil")
	c.expect("SUBSCRIBE +switch-master", `["subscribe", "+switch-master", :1]`)
	c.expect("PING", `["pong", ""]`)
	c.expect("ROLE", "-ERR Can't execute 'role'…")
	c.expect("UNSUBSCRIBE", `["unsubscribe", "+switch-master", :0]`)
	c.expect("HELLO 3 AUTH default any SETNAME app", `{"server": "redis", "version": "7.4.0", "proto": :3, "id": :…, "mode": "sentinel", "modules": []}`)
	c.expect("CLIENT SETINFO LIB-NAME go-redis", "+OK")
	c.expect("CLIENT GETNAME", `"app"`)
	c.expect("CLIENT LIST", `="txt:id=… name=app … lib-name=go-redis …`)
	c.expect(`CLIENT SETNAME "a b"`, "-ERR Client names cannot contain spaces, newlines or special characters.")
	c.expect("CLIENT MAINT_NOTIFICATIONS on", "-ERR unknown subcommand 'MAINT_NOTIFICATIONS'. Try CLIENT HELP.")
	c.expect("SENTINEL get-master-addr-by-name nobody", "_")
	c.expect("SENTINEL replicas nobody", "-ERR No such master with that name")
	c.expect("SENTINEL master", "-ERR wrong number of arguments for 'sentinel|master' command")
	c.expect("SENTINEL MONITOR m 127.0.0.1 6379 2", "-ERR Holdfast sentinels manage only Holdfast nodes…")
	c.expect("SENTINEL HELP", "[+SENTINEL <subcommand>…+FAILOVER name…]")
	c.expect("SENTINEL CONFIG GET down-after* cluster-secret", `{"down-after-milliseconds": "1000"}`)
	c.expect("COMMAND", `[…["ping", :-1, ~[+fast], :0, :0, :0, ~[+@fast, +@connection], ~[], ~[], []], …]`)
	c.expect("GET k", "-ERR unknown command 'GET', with args beginning with: 'k' ")
	c.expect("PSUBSCRIBE *", `>["psubscribe", "*", :1]`)
	c.expect("INFO server", `="txt:# Server…redis_mode:sentinel…process_id:…`)
}

func TestPasswordGuardsEverythingButTheHandshake(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, 1, "--requirepass", "sesame")
	c := q.connect(0)
	c.expect("SENTINEL masters", "-NOAUTH Authentication required.")
	c.expect("SHUTDOWN", "-NOAUTH Authentication required.")
	c.expect("HELLO 3", "-NOAUTH HELLO must be called…")
	c.expect("HELLO 3 AUTH default sesame NONSENSE", "-ERR Syntax error in HELLO option 'NONSENSE'")
	c.expect(`HELLO 3 AUTH default sesame SETNAME "a b"`, "-ERR Client names cannot…")
	c.expect("SENTINEL masters", "-NOAUTH Authentication required.")
	c.expect("AUTH wrong", "-WRONGPASS…")
	c.expect("AUTH somebody sesame", "-WRONGPASS…")
	c.expect("AUTH sesame", "+OK")
	c.expect("SENTINEL CONFIG GET requirepass cluster-secret", `["requirepass", "sesame"]`)
	c.expect("SENTINEL masters", "[]")
	q.connect(0).expect("HELLO 3 AUTH default sesame", `{"server": …}`)
}

func TestDiscoveryDescribesTheShard(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, 3, "--down-after-milliseconds", "3000")
	master, replica := q.startShard()
	c := q.connect(0)
	c.await("SENTINEL slaves main", `[["name", "127.0.0.1:%d", "ip", "127.0.0.1", "port", "%[1]d", "runid", "%s", "flags", "slave", …`+
		`"master-link-status", "ok", "master-host", "127.0.0.1", "master-port", "%d", "slave-priority", "100", "slave-repl-offset", "42", "replica-announced", "1"]]`,
		replica.port, replica.member.Run, master.port)
	c.expect("sentinel GET-MASTER-ADDR-BY-NAME main", `["127.0.0.1", "%d"]`, master.port)
	c.expect("ROLE", `["sentinel", ["main"]]`)
	c.expect("INFO sentinel", `"# Sentinel…sentinel_masters:1…sentinel_tilt:0…master0:name=main,status=ok,address=127.0.0.1:%d,slaves=1,sentinels=3…`, master.port)
	c.expect("HELLO 3", "{…}")
	c.expect("SENTINEL masters", `[{"name": "main", "ip": "127.0.0.1", "port": "%d", "runid": "%s", "flags": "master", …`+
		`"config-epoch": "1", "num-slaves": "1", "num-other-sentinels": "2", "quorum": "2", …}]`, master.port, master.member.Run)
	c.expect("SENTINEL sentinels main", `[{… "port": "%d", … "flags": "sentinel", …}, {… "port": "%d", …}]`, q.ports[1], q.ports[2])
	c.expect("SENTINEL ckquorum main", "+OK 3 usable Sentinels…")

	replica.Close()
	q.stops[1]()
	q.stops[2]()
	c.await("SENTINEL replicas main", `[{… "flags": "slave,s_down,disconnected", … "s-down-time": …"master-link-status": "err", …}]`)
	c.await("SENTINEL ckquorum main", "-NOQUORUM 1 usable Sentinels…")
}

// awaitEvents reads until it has seen these events, in this order.
func (c *client) awaitEvents(events ...string) {
	c.t.Helper()
	for _, event := range events {
		channel, payload, _ := strings.Cut(event, " ")
		for want := fmt.Sprintf(`["pmessage", "*", "%s", "%s"]`, channel, payload); !matches(c.next(), want); {
			continue
		}
	}
}

func TestEverySentinelPublishesAFailover(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, 3, "--down-after-milliseconds", "2000")
	master, replica := q.startShard()
	var subscribers []*client
	for i := range q.addrs {
		c := q.connect(i)
		c.await("ROLE", `["sentinel", ["main"]]`)
		c.expect("PSUBSCRIBE *", "[…]")
		subscribers = append(subscribers, c)
	}
	master.Close()
	old, next := fmt.Sprint("127.0.0.1 ", master.port), fmt.Sprint("127.0.0.1 ", replica.port)
	oldAsReplica := fmt.Sprintf("slave 127.0.0.1:%d %s @ main %s", master.port, old, next)
	for _, c := range subscribers {
		c.awaitEvents(
			fmt.Sprintf("+promoted-slave slave 127.0.0.1:%d %s @ main %s", replica.port, next, old),
			"+failover-end master main "+old,
			"+switch-master main "+old+" "+next,
			"+slave "+oldAsReplica,
			"+sdown "+oldAsReplica,
		)
	}
	q.connect(0).await("SENTINEL failover main", "-NOGOODSLAVE No suitable replica to promote…")
}

func TestFailoverCanBeAskedOfAnySentinel(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, 3, "--down-after-milliseconds", "10000")
	master, replica := q.startShard()
	for i := range q.addrs {
		c := q.connect(i)
		c.await("SENTINEL get-master-addr-by-name main", `["127.0.0.1", "%d"]`, master.port)
		c.expect("SENTINEL failover main", "+OK")
		c.await("SENTINEL get-master-addr-by-name main", `["127.0.0.1", "%d"]`, replica.port)
		master, replica = replica, master
	}
}

func TestTopologySurvivesARestartOfAllSentinels(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, 3, "--down-after-milliseconds", "10000")
	q.startShard()
	before := mustAsk(q, control.Status, message.StatusRequest{Group: "main"})
	for _, stop := range q.stops {
		stop()
	}
	q.start(0)
	q.start(2)
	after := mustAsk(q, control.Status, message.StatusRequest{Group: "main"})
	if diff := cmp.Diff(before.Group, after.Group); diff != "" {
		t.Error(diff)
	}
}

func TestTwoSentinelsCannotShareADirectory(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, 2)
	q.connect(0).expect("PING", "+PONG")
	q.stops[1]()
	second := q.settings(1)
	second.Dir = q.settings(0).Dir
	if err := Run(t.Context(), second); err == nil || !strings.Contains(err.Error(), "another sentinel is using") {
		t.Errorf("got %v", err)
	}
}

func TestQuorumFormsAgainWhenEverySentinelMoves(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, 3, "--down-after-milliseconds", "10000")
	master, _ := q.startShard()
	for i := range q.stops {
		q.connect(i).await("ROLE", `["sentinel", ["main"]]`)
	}
	for i, stop := range q.stops {
		stop()
		q.ports[i] = freeport.For(t)
		q.addrs[i] = fmt.Sprint("127.0.0.1:", q.ports[i])
	}
	for i := range q.stops {
		q.start(i)
	}
	c := q.connect(0)
	c.await("SENTINEL get-master-addr-by-name main", `["127.0.0.1", "%d"]`, master.port)
	c.await("SENTINEL sentinels main", `[[… "port", "%d", …], [… "port", "%d", …]]`, q.ports[1], q.ports[2])
}

// startAlone runs only the Raft part of a sentinel.
func startAlone(t *testing.T, settings *config.Sentinel) (c *consensus, stop func()) {
	logger := slog.New(slog.DiscardHandler)
	store, err := openStore(settings.Dir, logger)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := daemon.ListenControl(&settings.Common, 0, store.id, nil, logger)
	if err != nil {
		t.Fatal(err)
	}
	if c, err = startConsensus(settings, store, listener, control.Dialer{}, logger); err != nil {
		t.Fatal(err)
	}
	listener.Start()
	return c, func() {
		_ = c.stop()
		listener.Close()
		store.close()
	}
}

func TestSnapshotOnDiskRestoresTheState(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, 1, "--down-after-milliseconds", "10000")
	q.startShard()
	want := mustAsk(q, control.Status, message.StatusRequest{Group: "main"}).Group
	q.stops[0]()

	c, stop := startAlone(t, q.settings(0))
	wait.Until(t, "the log is replayed", func() bool { return c.raft.Barrier(0).Error() == nil })
	if err := c.raft.Snapshot().Error(); err != nil {
		t.Fatal(err)
	}
	stop()

	// The log is replayed only after an election, so what is there at once is the snapshot.
	c, stop = startAlone(t, q.settings(0))
	defer stop()
	state, _ := c.state.get()
	if diff := cmp.Diff(want, state.Groups["main"]); diff != "" {
		t.Error(diff)
	}
}
