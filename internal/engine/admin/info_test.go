package admin_test

import (
	"crypto/tls"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/testing/certtest"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

// numbers returns those fields of one INFO that are numbers.
func numbers(t *testing.T, conn *nodetest.Conn) map[string]float64 {
	fields := map[string]float64{}
	for line := range strings.FieldsSeq(ask(t, conn, "INFO everything").Text) {
		name, text, _ := strings.Cut(line, ":")
		if n, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64); err == nil {
			fields[name] = n
		}
	}
	return fields
}

func expectBetween(t *testing.T, fields map[string]float64, name string, least, most float64) {
	t.Helper()
	if got, has := fields[name]; !has || got < least || got > most {
		t.Errorf("%s is %v, want %v to %v", name, got, least, most)
	}
}

func awaitAbove(t *testing.T, conn *nodetest.Conn, name string, bound float64) {
	t.Helper()
	wait.Until(t, fmt.Sprint(name, " is above ", bound), func() bool { return numbers(t, conn)[name] > bound })
}

func TestInfoKnowsTheMachinesMemory(t *testing.T) {
	text, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		t.Skip("it needs Linux")
	}
	kilobytes, _ := strconv.ParseFloat(regexp.MustCompile(`MemTotal: +(\d+)`).FindStringSubmatch(string(text))[1], 64)
	expectBetween(t, numbers(t, nodetest.Start(t).Dial()), "total_system_memory", kilobytes*1024, kilobytes*1024)
}

func TestInfoCountsReadsPipelinesAndSlowCommands(t *testing.T) {
	conn := nodetest.Start(t, "--slowlog-log-slower-than", "-1").Dial()
	conn.Expect("CONFIG RESETSTAT", "+OK")
	conn.Send("PING", "PING", "PING", "PING", "PING")
	for range 5 {
		conn.Expect("", "+PONG")
	}
	fields := numbers(t, conn)
	expectBetween(t, fields, "total_reads_processed", 2, 2)
	expectBetween(t, fields, "total_writes_processed", 1, 2) // A write is counted once it has returned.
	expectBetween(t, fields, "avg_pipeline_length", 3, 3)

	conn.Expect("CONFIG SET slowlog-log-slower-than 20000", "+OK")
	conn.Expect("DEBUG SLEEP 0.02", "+OK")
	conn.Expect("DEBUG SLEEP 0.03", "+OK")
	conn.Expect("CONFIG SET slowlog-log-slower-than -1", "+OK")
	var count, sum, longest float64
	for _, entry := range ask(t, conn, "SLOWLOG GET").Elements {
		microseconds, _ := strconv.ParseFloat(strings.TrimPrefix(entry.Elements[2].String(), ":"), 64)
		count, sum, longest = count+1, sum+microseconds/1000, max(longest, microseconds/1000)
	}
	conn.Expect("SLOWLOG RESET", "+OK")
	fields = numbers(t, conn)
	expectBetween(t, fields, "slowlog_commands_count", max(count, 2), count)
	expectBetween(t, fields, "slowlog_commands_time_ms_sum", sum-0.01, sum+0.01)
	expectBetween(t, fields, "slowlog_commands_time_ms_max", longest-0.01, longest+0.01)
	conn.Expect("CONFIG RESETSTAT", "+OK")
	expectBetween(t, numbers(t, conn), "slowlog_commands_count", 0, 0)
}

func TestInfoTellsActiveExpiryFromLazy(t *testing.T) {
	node := nodetest.Start(t)
	conn := node.Dial()
	for _, command := range []string{
		"DEBUG SET-ACTIVE-EXPIRE 0", "SET read v EX 100", "SET unread v EX 100", "HSET h a 1 b 1 c 1", "HEXPIRE h 100 FIELDS 2 a b",
	} {
		conn.Do(command)
	}
	node.Engine.AdvanceClock(time.Hour)
	conn.Expect("GET read", "nil")
	conn.Do("DEBUG SET-ACTIVE-EXPIRE 1")
	conn.Await("INFO stats", "...expired_keys:2\\r\\nexpired_subkeys:2\\r\\nexpired_fields:2\\r\\nexpired_keys_active:1\\r\\nexpired_subkeys_active:2\\r\\n...")
}

func TestInfoFollowsMemory(t *testing.T) {
	t.Parallel()
	node := nodetest.Start(t)
	conn, queuer := node.Dial(), node.Dial()
	queuer.Expect("MULTI", "+OK")
	queuer.Expect("SET k "+strings.Repeat("x", 1e6), "+QUEUED")
	expectBetween(t, numbers(t, conn), "mem_clients_normal", 1e6, 5e6)

	conn.Expect("DEBUG POPULATE 20000 key 1000", "+OK")
	expectBetween(t, numbers(t, conn), "total_eviction_exceeded_time", 0, 0)
	conn.Expect("CONFIG SET maxmemory 2mb", "+OK")
	awaitAbove(t, conn, "current_eviction_exceeded_time", 0)
	conn.Expect("CONFIG SET maxmemory 0", "+OK")
	conn.Await("INFO stats", "...current_eviction_exceeded_time:0\\r...")
	expectBetween(t, numbers(t, conn), "total_eviction_exceeded_time", 1, 1e6)

	// Half of each slab comes free, which compaction then gives back.
	conn.Expect(`EVAL "for i = 0, 19999, 2 do redis.call('DEL', 'key:' .. i) end" 0`, "nil")
	awaitAbove(t, conn, "total_active_defrag_time", 0)
	conn.Await("INFO memory", "...active_defrag_running:0...")
	fields, now := numbers(t, conn), float64(time.Now().Unix())
	expectBetween(t, fields, "used_memory_peak_perc", 48, 58)
	expectBetween(t, fields, "used_memory_peak_time", now-300, now)
}

func TestInfoDescribesAPause(t *testing.T) {
	conn := nodetest.Start(t).Dial()
	conn.Expect("INFO clients", `...paused_reason:none\r\npaused_actions:none\r\npaused_timeout_milliseconds:0\r\n"`)
	conn.Expect("CLIENT PAUSE 100000 WRITE", "+OK")
	conn.Expect("INFO clients", `...paused_reason:client_pause\r\npaused_actions:write\r\n...`)
	expectBetween(t, numbers(t, conn), "paused_timeout_milliseconds", 1000, 100000)
}

func TestInfoFollowsALink(t *testing.T) {
	t.Parallel()
	addr := holdfasttest.Node(t, "repl-backlog-size 100000").Addr()
	master, replica := nodetest.Dial(t, addr), nodetest.Dial(t, holdfasttest.Node(t).Addr())
	master.Expect("MSET a 1 b 2 c 3", "+OK")
	replica.Expect("REPLICAOF "+strings.Replace(addr, ":", " ", 1), "+OK")
	replica.Await("INFO replication", "...master_link_status:up...")
	master.Expect("SET large "+strings.Repeat("x", 1e6), "+OK")
	replica.Await("DBSIZE", ":4")
	awaitAbove(t, master, "total_net_repl_output_bytes", 1e6)
	awaitAbove(t, master, "total_net_output_bytes", 1e6)
	sent, received := numbers(t, master), numbers(t, replica)
	expectBetween(t, sent, "total_net_repl_output_bytes", 1e6, 1.01e6)
	expectBetween(t, sent, "mem_replication_backlog", 1e5, 1e5)
	expectBetween(t, sent, "mem_total_replication_buffers", sent["repl_backlog_histlen"]-100, sent["repl_backlog_histlen"])
	expectBetween(t, received, "total_net_repl_input_bytes", 1e6, 1.01e6)
	expectBetween(t, received, "rdb_last_load_keys_loaded", 3, 3)
	expectBetween(t, received, "master_total_sync_attempts", 1, 1)

	replica.Expect("CLIENT KILL TYPE master", ":1")
	replica.Await("INFO replication", `...master_link_status:up...master_current_sync_attempts:1\r\nmaster_total_sync_attempts:2\r\n...`)
	replica.Expect("CONFIG RESETSTAT", "+OK")
	expectBetween(t, numbers(t, replica), "total_net_repl_input_bytes", 0, 1000)
}

func TestInfoDescribesCertificatesAndListeners(t *testing.T) {
	files, port := certtest.New(t), freeport.For(t)
	pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	if err != nil {
		t.Fatal(err)
	}
	settings := []string{fmt.Sprint("tls-port ", port)}
	for flag := range slices.Chunk(files.Flags(), 2) {
		settings = append(settings, strings.TrimPrefix(flag[0], "--")+" "+flag[1])
	}
	conn := nodetest.Dial(t, holdfasttest.Node(t, settings...).Addr())
	conn.Expect("INFO tls", fmt.Sprintf(`...tls_server_cert_serial:%X\r...tls_client_cert_serial:none\r...`, pair.Leaf.SerialNumber.Bytes()))
	left := time.Until(pair.Leaf.NotAfter).Seconds()
	expectBetween(t, numbers(t, conn), "tls_server_cert_expires_in_seconds", left-300, left)
	conn.Expect("INFO server", fmt.Sprintf(`...listener2:name=tls,bind=127.0.0.1,port=%d\r...`, port))
}

func TestAClusterAnswersWhatToolsAskAboutItsBus(t *testing.T) {
	t.Parallel()
	cluster := holdfasttest.Cluster(t, 1, 1)
	master := cluster.Masters()[0]
	conn := nodetest.Dial(t, master)
	conn.Expect("CLUSTER LINKS", "[]")
	conn.Expect("CLUSTER SAVECONFIG", "+OK")
	conn.Expect("CLUSTER COUNT-FAILURE-REPORTS "+ask(t, conn, "CLUSTER MYID").Text, ":0")
	conn.Expect("CLUSTER COUNT-FAILURE-REPORTS other", "-ERR Unknown node other")
	conn.Expect("INFO cluster_info", `"# Cluster Info\r\ncluster_state:ok...cluster_nodes_fail:0\r...`)
	cluster.Kill(cluster.ReplicasOf(master)[0])
	conn.Await("CLUSTER INFO", `...cluster_nodes_pfail:0\r\ncluster_nodes_fail:1\r...`)
}
