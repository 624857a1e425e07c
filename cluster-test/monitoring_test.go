package clustertest

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// awaitMetrics waits until a process has all the wanted samples at once.
func awaitMetrics(t *testing.T, p *harness.Process, want map[string]float64) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(p, " has ", want), func() bool {
		got := p.Metrics()
		maps.DeleteFunc(got, func(name string, _ float64) bool { _, wanted := want[name]; return !wanted })
		return maps.Equal(got, want)
	})
}

func awaitReadiness(t *testing.T, p *harness.Process, status int, text string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(p, " says: ", text), func() bool {
		got, body := harness.Get(p.URL("/readyz"))
		return got == status && strings.Contains(body, text)
	})
}

func metricNames(t *testing.T, path string) []string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	// Some fields of INFO begin as metrics do.
	text = regexp.MustCompile(`(?s)\n## INFO\n.*?\n## `).ReplaceAll(text, nil)
	return regexp.MustCompile(`\b(holdfast|process|go)_\w*[a-z]\b`).FindAllString(string(text), -1)
}

func TestAlertsDashboardAndManualNameTheMetricsThatExist(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Metrics: true})
	g.Client().Ping(t.Context())
	reportArchive(t, g, message.ArchiveStatus{State: message.ArchiveWriting, Reached: time.Now(), Verified: time.Now()})
	exists := map[string]bool{}
	for _, p := range []*harness.Process{g.Nodes[0], g.Leader(), g.AddProxy()} {
		for sample := range p.Metrics() {
			name, _, _ := strings.Cut(sample, "{")
			exists[name], exists[strings.TrimSuffix(name, "_bucket")] = true, true
		}
	}
	const manual = "../docs/monitoring.md"
	for _, path := range []string{"../deploy/prometheus/alerts.yml", "../deploy/grafana/holdfast.json", manual} {
		for _, name := range metricNames(t, path) {
			if !exists[name] {
				t.Errorf("%s names %s, which no process has", path, name)
			}
		}
	}
	described := metricNames(t, manual)
	for name := range exists {
		if strings.HasPrefix(name, "holdfast_") && !slices.Contains(described, regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, "")) {
			t.Errorf("the manual lacks %s", name)
		}
	}
}

//test:waiting
func TestMetricsAndReadinessFollowAShardThroughItsFailures(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, Metrics: true})
	old, next, leader, before := g.Master(1), g.Replicas(1)[0], g.Leader(), g.Shard(1)
	shard := func(name, more string) string {
		return "holdfast_shard_" + name + `{group="mymaster",shard="1"` + more + "}"
	}
	client := old.Client()
	client.Set(t.Context(), "a", "text", 0)
	client.Get(t.Context(), "b")
	client.LPush(t.Context(), "a", 1)
	awaitMetrics(t, old, map[string]float64{
		"holdfast_ready": 1, `holdfast_role{role="master"}`: 1, "holdfast_keys": 1, "holdfast_replicas": 1, "holdfast_keyspace_misses_total": 1,
		`holdfast_commands_total{command="set"}`: 1, `holdfast_command_duration_seconds_bucket{command="set",le="4.294967296"}`: 1,
		`holdfast_commands_failed_total{command="lpush"}`: 1, `holdfast_errors_total{code="WRONGTYPE"}`: 1,
	})
	awaitMetrics(t, leader, map[string]float64{shard("state", `,state="ok"`): 1, shard("replicas_in_sync", ""): 1, shard("keys", ""): 1})
	for _, p := range g.Processes() {
		awaitReadiness(t, p, http.StatusOK, "ready")
	}

	old.Kill()
	g.AwaitFailover(before)
	automatic := `holdfast_group_failovers_total{group="mymaster",kind="automatic"}`
	awaitMetrics(t, leader, map[string]float64{shard("state", `,state="at-risk"`): 1, shard("replicas_up", ""): 0, automatic: 1})
	old.Start()
	awaitReadiness(t, old, http.StatusOK, "ready")
	if !g.InSync(old) {
		t.Error("a replica is ready before it is in sync")
	}

	// A sentinel that starts again goes through its Raft log, which is no news.
	harness.Stop(leader)
	logged := len(leader.Log())
	leader.Start()
	awaitMetrics(t, leader, map[string]float64{
		shard("state", `,state="ok"`): 1, shard("epoch", ""): float64(g.Shard(1).Epoch), automatic: 0, strings.Replace(automatic, "automatic", "unknown", 1): 0,
	})
	if log := leader.Log()[logged:]; strings.Contains(log, "+switch-master") {
		t.Errorf("it announces an old failover:\n%s", log)
	} else if want := "+monitor master mymaster " + strings.Replace(next.Addr(), ":", " ", 1) + " quorum 2"; !strings.Contains(log, want) {
		t.Errorf("it does not announce %q:\n%s", want, log)
	}

	for _, p := range g.Sentinels {
		if p != leader {
			p.Kill()
		}
	}
	awaitReadiness(t, leader, http.StatusServiceUnavailable, "no leader")
	old.Freeze()
	awaitReadiness(t, next, http.StatusServiceUnavailable, "without a lease")
	if status, _ := harness.Get(next.URL("/healthz")); status != http.StatusOK {
		t.Errorf("a master without a lease answers /healthz with %d", status)
	}
}

func TestAScrapeDoesNotWaitForAScript(t *testing.T) {
	t.Parallel()
	p := harness.StartStandalone(t, "--busy-reply-threshold", "10")
	harness.Stop(p)
	p.EnableMetrics()
	p.Start()
	awaitReadiness(t, p, http.StatusOK, "ready")
	client := p.Client()
	go client.Eval(t.Context(), "while true do end", nil)
	harness.Eventually(t, "the script runs", func() bool { return strings.HasPrefix(fmt.Sprint(client.Get(t.Context(), "a").Err()), "BUSY") })
	if p.Metrics()["holdfast_ready"] != 1 {
		t.Error("no metrics came")
	}
}

const (
	// markup passes for a name. hostile does not, but may be a key, a user, a path or an error.
	markup  = `<b>"x"</b>&\n`
	hostile = markup + "\x1b[2J\x7f\u009b\u202e\xff\r\nforged:1\tend"
)

// mustBeText fails if the hostile text left a control character, or began a line.
func mustBeText(t *testing.T, where, text, want string) {
	t.Helper()
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		if !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return !strconv.IsGraphic(r) }) || strings.HasPrefix(strings.TrimSpace(line), "forged") {
			t.Errorf("%s has the line %q", where, line)
		}
	}
	if !strings.Contains(text, want) {
		t.Errorf("%s lacks %q:\n%s", where, want, text)
	}
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	dir := t.TempDir() + "/" + strings.ToValidUTF8(strings.ReplaceAll(hostile, "/", ""), "")
	g := harness.StartSentinels(t, harness.Options{Metrics: true})
	node := g.AddNode("--group", markup, "--zone", markup, "--dir", dir, "--loglevel", "debug", "--slowlog-log-slower-than", "0")
	cli := func(args ...string) string {
		output, _ := g.CLI(append(args, "--group", markup)...) // Errors must be text too.
		return output
	}
	harness.Eventually(t, "the node has registered", func() bool { return strings.Contains(cli("create", "--replicas", "0", "--dry-run"), node.Addr()) })
	mustBeText(t, "create", cli("create", "--replicas", "0", "--yes"), "Created "+markup)

	conn, ctx := node.Client().Conn(), t.Context()
	if err := conn.ClientSetName(ctx, hostile).Err(); err == nil {
		t.Error("a client's name may hold control characters")
	}
	conn.ClientSetName(ctx, markup)
	conn.Set(ctx, hostile, hostile, 0)
	conn.Do(ctx, hostile)
	conn.AuthACL(ctx, hostile, hostile)
	for _, text := range []string{hostile, "\x1b[2J\xff\"}\n text", markup + " text"} {
		conn.Eval(ctx, "redis.log(redis.LOG_WARNING, ARGV[1]) return redis.error_reply(ARGV[1])", nil, text)
	}
	conn.BgRewriteAOF(ctx)
	harness.Eventually(t, "the node logs a path", func() bool { return strings.Contains(node.Log(), "appendonlydir") })
	mustBeText(t, "the log", node.Log(), "forged")

	mustBeText(t, "INFO", conn.Info(ctx, "everything").Val(), `errorstat_\x1b[2J\xff`)
	mustBeText(t, "a sentinel's INFO", g.Leader().Client().Info(ctx).Val(), "name="+markup)
	mustBeText(t, "CLIENT LIST", conn.ClientList(ctx).Val(), "name="+markup)
	_, metrics := harness.Get(node.URL("/metrics"))
	mustBeText(t, "a node's metrics", metrics, `holdfast_errors_total{code="other"} 2`)
	_, metrics = harness.Get(g.Leader().URL("/metrics"))
	mustBeText(t, "a sentinel's metrics", metrics, `holdfast_shard_slots{group="<b>\"x\"</b>&\\n",shard="1"} 16384`)

	mustBeText(t, "status", cli("status"), markup)
	mustBeText(t, "events", cli("events"), markup)
	mustBeText(t, "keys", cli("keys", "--big"), strconv.Quote(hostile))
	mustBeText(t, "keys --json", cli("keys", "--big", "--json"), `\u007f\u009b\u202e`)
	mustBeText(t, "config get", cli("config", "get", "dir"), "forged")
	mustBeText(t, "an error", cli("failover", hostile), "forged")

	conn.ConfigSet(ctx, "log-format", "json")
	conn.Eval(ctx, "redis.log(redis.LOG_WARNING, ARGV[1])", nil, hostile)
	_, objects, _ := strings.Cut(node.Log(), "\n{")
	mustBeText(t, "the JSON log", objects, "forged")
	for line := range strings.Lines("{" + objects) {
		var entry struct{ Time, Level, Msg string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Time == "" || entry.Level == "" || entry.Msg == "" {
			t.Errorf("the JSON log has the line %q: %v", line, err)
		}
	}
}
