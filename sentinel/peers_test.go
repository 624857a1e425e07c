package sentinel

import (
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/syntax"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

// realSentinels are two of Redis or Valkey on the ports of a testQuorum, which know each other and a master with a replica.
type realSentinels struct {
	*testQuorum
	files []string
	stop  func()
}

func startRealSentinels(t *testing.T, program string) *realSentinels {
	master := strings.Replace(nodetest.StartPeer(t, program, "--repl-diskless-sync-delay", "0"), ":", " ", 1)
	nodetest.StartPeer(t, program, "--replicaof", master)
	nodetest.Dial(t, strings.Replace(master, " ", ":", 1)).Await("INFO replication", "...connected_slaves:1...")
	r := &realSentinels{testQuorum: newTestQuorum(t, 2)}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	r.stop = func() { cancel(); running.Wait() }
	t.Cleanup(r.stop)
	for i, port := range r.ports {
		dir := t.TempDir()
		r.files = append(r.files, filepath.Join(dir, "sentinel.conf"))
		text := fmt.Sprintf("port %d\nbind 127.0.0.1\ndir %q\nsentinel monitor main %s 2\nsentinel down-after-milliseconds main 5000\n"+
			"sentinel rename-command main CONFIG other\nuser app on >secret &* +hello +client|setname +sentinel|masters +command|docs\n", port, dir, master)
		if err := os.WriteFile(r.files[i], []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		process := exec.CommandContext(ctx, program, r.files[i], "--sentinel")
		if err := process.Start(); err != nil {
			t.Fatal(err)
		}
		running.Go(func() { _ = process.Wait() }) // It is killed.
	}
	for _, file := range r.files {
		wait.Until(t, "the Sentinel has noted the others in its file", func() bool {
			text, _ := os.ReadFile(file)
			return strings.Contains(string(text), "known-sentinel") && strings.Contains(string(text), "known-replica")
		})
	}
	return r
}

func (c *client) value(command string) resp.Value {
	c.t.Helper()
	fmt.Fprintf(c.conn, "%s\r\n", command)
	value, err := resp.ReadValue(c.reader, math.MaxInt64)
	if err != nil || value.Type == '-' {
		c.t.Fatal(command, value, err)
	}
	return value
}

var nameInText = regexp.MustCompile(`(?m)^(\w+):|(?:^| )([\w-]+)=`)

// names returns those of the fields of a reply, or of its first entry.
func names(reply resp.Value) (all []string) {
	if len(reply.Elements) > 0 && reply.Elements[0].Elements != nil {
		reply = reply.Elements[0]
	}
	for pair := range slices.Chunk(reply.Elements, 2) {
		all = append(all, pair[0].Text)
	}
	for _, match := range nameInText.FindAllStringSubmatch(reply.Text, -1) {
		all = append(all, match[1]+match[2])
	}
	return all
}

// withoutValue matches the fields that a sentinel lacks, because no value would be true of it.
var withoutValue = regexp.MustCompile(`^(` + strings.Join([]string{
	// Raft elects one leader for all failovers.
	`voted-leader.*`,
	// These describe a C program, its event loop and its buffers.
	`redis_(git|build).*|server_(name|mode)|valkey_.*|monotonic_clock|multiplexing_api|atomicvar_api|gcc_version|.*hz|io.thread.*|listener0|active_clients`,
	`.*eventloop.*|instantaneous_.*|total_(reads|writes)_processed|total_client_processing_events|reply_buffer_.*|avg.pipeline.*|used_.*_(children|main_thread)`,
	`argv-mem|rb[sp]|obl|oll|omem-.*|events|read-events|capa`,
	// These are about data and replication, which no sentinel has.
	`lru_clock|availability_zone|cluster_connections|(tracking|watching|paused|sync|expired?|evicted|keyspace|active_defrag|slowlog)_.*|clients_in_timeout_table`,
	`total_(watched|blocking)_.*|total_net_(repl|cluster)_.*|.*_(eviction_exceeded|active_defrag)_time|pubsubshard_channels|latest_fork_usec|total_forks`,
	`migrate_cached_sockets|slave_expires_tracked_keys|unexpected_error_replies|dump_payload_sanitizations|acl_access_denied_(key|db|tls_cert)|databases`,
}, "|") + `)$`)

func TestASentinelTakesThePlaceOfARealOne(t *testing.T) {
	t.Parallel()
	for _, program := range []string{nodetest.Valkey, nodetest.Redis} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			q := startRealSentinels(t, program)
			peer, theirs := q.connect(0), map[string][]string{}
			for _, command := range []string{
				"SENTINEL MASTER main", "SENTINEL MASTERS", "SENTINEL REPLICAS main", "SENTINEL SENTINELS main", "SENTINEL CONFIG GET *",
				"INFO", "CLIENT INFO", "HELLO", "ACL GETUSER app",
			} {
				theirs[command] = names(peer.value(command))
			}
			commands, alike := peer.value("COMMAND LIST").Elements, map[string]string{}
			for _, command := range []string{
				"ROLE", "SENTINEL PENDING-SCRIPTS", "SENTINEL INFO-CACHE nobody", "SENTINEL FLUSHCONFIG", "SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.1 1 0 *",
				"SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.1 x 0 *", "COMMAND INFO sentinel|masters nothing", "COMMAND GETKEYS ping", "COMMAND LIST FILTERBY PATTERN rol*",
				"CLIENT KILL 127.0.0.1:1", "CLIENT KILL ID 99999", "CLIENT KILL USER nobody", "CLIENT LIST TYPE x", "CLIENT LIST TYPE replica", "ACL USERS", "ACL GETUSER nobody",
				"CLIENT GETREDIR", "CLIENT TRACKINGINFO", "CLIENT NO-EVICT on",
			} {
				alike[command] = peer.do(command)
			}
			q.stop()

			for _, file := range q.files {
				settings, err := config.Load[config.Sentinel]([]string{file, "--sentinel", "--loglevel", "nothing"})
				if err != nil {
					t.Fatal(err)
				}
				q.run(settings, nil)
			}
			q.startShard()
			c := q.connect(0)
			c.await("SENTINEL MASTER main", `[… "down-after-milliseconds", "5000", … "num-slaves", "1", "num-other-sentinels", "1", "quorum", "2", …]`)
			for command, want := range theirs {
				ours := names(c.value(command))
				if lacking := slices.DeleteFunc(slices.Clone(want), func(name string) bool {
					return slices.Contains(ours, name) || withoutValue.MatchString(name)
				}); len(lacking) > 0 || len(want) < 6 {
					t.Errorf("of the %d fields of %s, it lacks %q", len(want), command, lacking)
				}
			}
			for _, name := range commands {
				c.expect("COMMAND INFO "+name.Text, `[["%s", …`, name.Text)
			}
			for command, want := range alike {
				c.expect(command, "%s", want)
			}
			c.expect("SENTINEL INFO-CACHE main", `["main", [[:…, "# Server…role:master…"], [:…, "…role:slave…slave_repl_offset:42…"]]]`)
			c.expect("AUTH app secret", "+OK")
			c.expect("SENTINEL MYID", "-NOPERM…")
		})
	}
}

func TestAFileThatNamesNoOtherSentinelFoundsAQuorumOnlyIfItsSentinelWasAlone(t *testing.T) {
	for lines, want := range map[string]string{
		"sentinel monitor m a 1 1;sentinel current-epoch 0":                 "[127.0.0.1:26379] <nil>",
		"sentinel monitor m a 1 1;sentinel myid x":                          "sentinels is not set",
		"sentinel monitor m a 1 2;sentinel current-epoch 0":                 "sentinels is not set",
		"bind *;port 5;sentinel known-sentinel m 127.0.0.1 6 x":             "[127.0.0.1:5 127.0.0.1:6] <nil>",
		"bind *;sentinel announce-ip b;sentinel known-sentinel m a 26379 x": "[a:26379 b:26379] <nil>",
		"sentinel announce-ip b;sentinel known-sentinel m a 26379 x":        "set bind and cluster-secret",
	} {
		settings, err := config.Parse[config.Sentinel](strings.Split(lines, ";"))
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintln(inheritedQuorum(settings)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", lines, got, want)
		}
	}
}

func TestTheFieldsOfALinkFollowItsProbes(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, 1)
	_, replica := q.startShard()
	c := q.connect(0)
	await := func(name string, positive bool) {
		t.Helper()
		wait.Until(t, fmt.Sprint(name, " is above 0: ", positive), func() bool {
			fields := c.value("SENTINEL REPLICAS main").Elements[0].Elements
			return positive == (fields[slices.IndexFunc(fields, func(v resp.Value) bool { return v.Text == name })+1].Text != "0")
		})
	}
	await("role-reported-time", true)
	await("master-link-down-time", false)
	func() {
		replica.mu.Lock() // It answers nothing meanwhile.
		defer replica.mu.Unlock()
		await("link-pending-commands", true)
		await("last-ping-sent", true)
		replica.report.LinkUp = false
	}()
	await("link-pending-commands", false)
	await("last-ping-sent", false)
	await("master-link-down-time", true)
}

func TestASentinelsCommandsCanBeRenamedAndItsClientsKilled(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, 1, "--rename-command", "SHUTDOWN", "", "--rename-command", "CLIENT", "Guest")
	c, subscriber := q.connect(0), q.connect(0)
	c.expect("SHUTDOWN", "-ERR unknown command…")
	c.expect("CLIENT ID", "-ERR unknown command…")
	c.expect("COMMAND INFO shutdown client guest|id", `[nil, nil, ["client|id", …]]`)
	subscriber.expect("SUBSCRIBE a", "[…]")
	c.expect("GUEST LIST TYPE pubsub", `"id=… flags=P db=0 sub=1 … cmd=subscribe … tot-cmds=1\n"`)
	c.expect("GUEST KILL USER default", ":1")
	if _, err := subscriber.reader.ReadByte(); err == nil {
		t.Error("the subscriber is still connected")
	}
	c.expect("INFO stats", `"…total_commands_processed:4\r…total_error_replies:2\r…"`)
}

func TestEveryCommandsSyntaxCanBeRead(t *testing.T) {
	for _, container := range commandTable() {
		for _, c := range append(container.children(), &container) {
			if _, err := syntax.Parse(c.syntax); err != nil {
				t.Error(c.fullName, err)
			}
		}
	}
}
