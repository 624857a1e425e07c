package deploy

import (
	"context"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/process/health"
	"github.com/holdfast-kv/holdfast/internal/process/statuspage"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

var screenshots = flag.String("screenshots", "", "a directory for pictures of the status page")

// markup is as bad as the name of a group, zone or host can be.
const markup = `"><img></title><script>alert(1)</script>&amp;`

type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(harness.Tool(t, "chromium")), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, release := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(release)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	return browser{t, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b browser) value(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

func (b browser) expect(expression, want string) {
	b.t.Helper()
	if got := b.value(expression); got != want {
		b.t.Errorf("%s is %q, want %q", expression, got, want)
	}
}

// awaitText waits until an element shows a text, without loading the page again.
func (b browser) awaitText(selector, text string) {
	b.t.Helper()
	harness.Eventually(b.t, selector+" shows "+text, func() bool {
		return strings.Contains(b.value(fmt.Sprintf("document.querySelector(%q)?.innerText", selector)), text)
	})
}

func (b browser) expectNoInjection() {
	b.t.Helper()
	b.expect(`document.querySelectorAll("img, script").length`, "2") // The logo and page.js.
	b.expect(`document.title.endsWith("Holdfast")`, "true")
}

func TestThePageRefreshesBehindAPassword(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	g := harness.Start(t, harness.Options{Replicas: 1, Metrics: true, SentinelArgs: []string{"--metrics-password", "sesame"}})
	b.do(chromedp.Navigate(strings.Replace(g.Sentinels[0].URL("/"), "//", "//me:sesame@", 1)))
	b.awaitText(".title .state", "ok")
	g.Replicas(1)[0].Kill()
	b.awaitText(".title .state", "risk")
}

func TestThePageFollowsALiveCluster(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	g := harness.Start(t, harness.Options{Shards: 2, Replicas: 1, Metrics: true})
	sentinel, before, master, replica := g.Sentinels[0], g.Shard(1), g.Master(1), g.Replicas(1)[0]
	client := g.Client()
	for i := range 20 {
		check(client.Set(t.Context(), fmt.Sprint("{a}", i), strings.Repeat("x", 100_000), 0).Err())
	}
	b.do(chromedp.Navigate(sentinel.URL("/")))
	b.awaitText(".title .state", "ok")
	b.awaitText("#shard-1", replica.Addr()+" in sync")
	b.expect(`[...document.querySelectorAll(".piece")].map(p => p.getAttribute("width"))`, "50.0000%,50.0000%")

	master.Kill()
	g.AwaitFailover(before)
	g.StartCLI("reshard", "--slots", "15000-16383", "--to", replica.Addr(), "--rate", "10kb", "--yes")
	g.AddNode("--group", markup, "--zone", markup)
	b.awaitText("#failovers", master.Addr()+" → "+replica.Addr())
	b.awaitText("#attention", replica.Addr()+" has the only copy")
	b.awaitText("#jobs .state", "running")
	harness.Eventually(t, "the map shows slots that move", func() bool { return b.value(`document.querySelector("rect.moving") != null`) == "true" })
	b.expect(`document.querySelector(".piece").classList`, "piece at-risk")

	b.awaitText("nav", markup)
	b.do(chromedp.Navigate(b.value(`document.querySelector("nav a").href`)))
	b.awaitText("h1", markup)
	b.awaitText("#spares", "zone "+markup)
	b.expectNoInjection()

	sentinel.Kill()
	b.awaitText("#stale:not([hidden])", "does not answer")
}

// sample returns a group of any size, with each kind of trouble if there are shards enough.
func sample(shards int, text string) statuspage.Page {
	group := &topology.Group{Name: "orders" + text, Cluster: true}
	status := message.StatusReply{Group: group, Groups: []string{group.Name}, Reports: map[topology.NodeID]message.Report{}, Problems: map[topology.ShardID]string{}}
	for i := range 3 {
		status.Sentinels = append(status.Sentinels, message.SentinelStatus{ID: fmt.Sprint(i), Addr: fmt.Sprint("10.0.0.", i+1, text, ":26379"), Leader: i == 1})
	}
	for i := range shards {
		shard := topology.Shard{ID: topology.ShardID(i + 1), CommitMode: topology.Sync}
		shard.Slots = []slots.Range{{First: slots.Slot(i * slots.Count / shards), Last: slots.Slot((i+1)*slots.Count/shards - 1)}}
		for n := range 2 {
			node := topology.Node{ID: topology.NewID[topology.NodeID](), Host: fmt.Sprint("10.0.", n+1, ".", i+1, text), Port: 7000}
			group.Nodes, shard.InSync.Members = append(group.Nodes, node), append(shard.InSync.Members, node.Member())
			status.Reports[node.ID] = message.Report{Member: node.Member(), Serving: true, Keys: int64(1_200_000 + 7919*i), MemoryBytes: int64(410e6 + 3e6*i), Position: message.Position{Offset: int64(1e6 - n*i%4*1200)}}
		}
		shard.Master, shard.Replicas = shard.InSync.Members[0], []topology.NodeID{shard.InSync.Members[1].Node}
		switch shard.ID {
		case 2, 71:
			shard.InSync.Members = shard.InSync.Members[:1]
		case 17:
			delete(status.Reports, shard.Master.Node)
			status.Problems[shard.ID] = "no replica is safe to promote\nRestart the master" + text
		case 40:
			shard.Failover = &topology.Failover{}
		case 55:
			shard.Warning = "writes may have been lost" + text
		}
		group.Shards = append(group.Shards, shard)
	}
	status.Proxies = []message.ProxyStatus{
		{Addr: "10.0.3.1:6379", Hostname: "web-1", State: message.ProxyReady, Clients: 212, HeldClients: 3},
		{Addr: "10.0.3.2" + text + ":6379", Hostname: "web-2" + text, Version: text, State: message.ProxyNotReady + message.ProxyState(text), Problem: "no master answers it" + text},
	}
	group.Shared.Settings = map[string]string{"archive-backlog-size": "1gb", "standby": "following"}
	now := time.Now()
	status.Archives = message.ArchiveRoll{At: now, Complete: true, Heard: []message.ArchiveStatus{
		{Hostname: "vault-1", Destination: "s3://backups/orders", State: message.ArchiveWriting, Reached: now.Add(-2 * time.Second), Verified: now.Add(-70 * time.Second)},
		{Hostname: "vault-2" + text, Version: text, Destination: "s3://backups/a/long/prefix/of/another/site" + text, Follower: true, State: message.ArchiveCopying, Problem: "no bucket" + text},
	}}
	group.Jobs = []topology.Job{{ID: 1, State: topology.JobRunning, Summary: "rebalance by memory" + text, Total: 900, Moved: 340}}
	group.Migrations = []topology.Migration{{Source: 1, Target: 3, Slots: []slots.Range{{First: 0, Last: slots.Slot(slots.Count / shards / 5)}}}}
	ended := time.Now()
	failovers := []health.Failover{{Shard: 2, Epoch: 4, Kind: topology.Automatic, From: "10.0.2.2:7000" + text, To: "10.0.1.2:7000", Began: ended.Add(-31 * time.Millisecond), Ended: ended}}
	return statuspage.Page{
		Self: "0", Status: func(string) message.StatusReply { return status }, Failovers: func(topology.GroupID) []health.Failover { return failovers },
		History: func(string) []message.Record {
			return []message.Record{{Number: 1, Time: ended, Name: "+loss", Text: "shard 55 may have lost writes" + text}}
		},
	}
}

func TestThePageFitsAnyScreenAndKeepsTextAsText(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	const light, dark = "rgb(244, 246, 249)", "rgb(14, 18, 24)"
	const hostile, shown = markup + "\x1b[2J\r\u202e\xff", markup + `\x1b[2J\r\u202e\xff`
	for name, c := range map[string]struct {
		shards int
		text   string
	}{"3": {3, ""}, "100": {100, ""}, "hostile": {60, hostile}} {
		server := httptest.NewServer(sample(c.shards, c.text))
		t.Cleanup(server.Close)
		b.do(chromedp.Navigate(server.URL))
		b.expect(`document.querySelectorAll("tbody tr").length`, fmt.Sprint(c.shards))
		b.expectNoInjection()
		if c.text != "" {
			for _, selector := range []string{"h1", "#attention", "#jobs", "#failovers", "#history", "#shard-1", "#sentinels", "#proxies", "#archives"} {
				b.awaitText(selector, shown)
			}
			b.expect(`/[\x1b\u202e]/.test(document.documentElement.outerHTML)`, "false")
		}
		for _, look := range []struct {
			width              int64
			scheme, background string
		}{{1280, "light", light}, {1280, "dark", dark}, {360, "light", light}, {360, "dark", dark}} {
			b.do(chromedp.EmulateViewport(look.width, 1500))
			must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}}}))
			b.expect(`getComputedStyle(document.body).backgroundColor`, look.background)
			b.expect(`document.documentElement.scrollWidth <= innerWidth`, "true")
			if *screenshots != "" {
				writeFile(filepath.Join(*screenshots, fmt.Sprint(name, "-", look.width, "-", look.scheme, ".png")), string(must(chromedp.Run(b.ctx, chromedp.CaptureScreenshot()))))
			}
		}
	}
}
