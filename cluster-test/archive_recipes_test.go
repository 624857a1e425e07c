package clustertest

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/s3test"
)

// recipe returns the blocks of commands under a heading of operations.md.
func recipe(t *testing.T, heading string) (blocks []string) {
	text, err := os.ReadFile("../docs/operations.md")
	_, section, found := strings.Cut(string(text), "\n## "+heading+"\n")
	if !found {
		t.Fatalf("operations.md has no recipe %q: %v", heading, err)
	}
	section, _, _ = strings.Cut(section, "\n## ")
	for i, part := range strings.Split(section, "```") {
		if i%2 == 1 {
			blocks = append(blocks, part)
		}
	}
	return blocks
}

// An operator types recipes into a shell, and answers yes. A command that never ends takes the shell's place.
type operator struct {
	t   *testing.T
	env []string
}

const operatorsShell = `holdfast() {
	case "$*" in
	"archive list "*) "$HOLDFAST" "$@" ;;
	archive* | *--follow*) exec "$HOLDFAST" "$@" ;;
	*) "$HOLDFAST" "$@" --yes ;;
	esac
}
`

func (o operator) start(g *harness.Group, block string) harness.Command {
	own := []string{"HOLDFAST=" + harness.Binary("holdfast"), "HOLDFAST_SENTINELS=" + strings.Join(g.SentinelAddrs(), ",")}
	return harness.StartCommand(o.t, slices.Concat([]string{"env"}, o.env, own, []string{"bash", "-e", "-c", operatorsShell + block})...)
}

func (o operator) run(g *harness.Group, block string) string {
	o.t.Helper()
	command := o.start(g, block)
	if command.AwaitOrKill(time.Minute); !command.State().Success() {
		o.t.Fatalf("the recipe failed:%s\n%s", block, command.Output())
	}
	return command.Output()
}

var stampPattern = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`)

// awaitArchive returns the listing once that has the present.
func (o operator) awaitArchive(g *harness.Group) (listing string) {
	now := time.Now()
	harness.Eventually(o.t, "the archive reaches the present", func() bool {
		time.Sleep(200 * time.Millisecond) // Each look is a process.
		listing = o.run(g, "holdfast archive list $ARCHIVE || true")
		ends := regexp.MustCompile(` to (`+stampPattern.String()+`)\n`).FindAllStringSubmatch(listing, -1)
		if len(ends) == 0 {
			return false
		}
		last, _ := time.Parse(time.RFC3339Nano, ends[len(ends)-1][1])
		return last.After(now)
	})
	return listing
}

func writeOrders(t *testing.T, client *redis.Client, value string) {
	pipeline := client.Pipeline()
	for n := range 300 {
		pipeline.RPush(t.Context(), fmt.Sprint("order:", n), value)
	}
	if _, err := pipeline.Exec(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func mustHave(t *testing.T, want map[string]string, g *harness.Group, after string) {
	t.Helper()
	if diff := cmp.Diff(want, contentsOfGroup(t, g)); diff != "" || len(want) == 0 {
		t.Fatalf("after %s (-want +got):\n%s", after, diff)
	}
}

func contentsOfGroup(t *testing.T, g *harness.Group) map[string]string {
	var masters []*redis.Client
	for _, shard := range g.Status().Group.Shards {
		masters = append(masters, g.Master(shard.ID).Client())
	}
	return contents(t, masters...)
}

//test:waiting
func TestTheRecipesForDisastersWorkAsWritten(t *testing.T) {
	t.Parallel()
	s3 := s3test.Start(t)
	address := s3.Address()
	o := operator{t, append(s3.Env(), "ARCHIVE="+address)}
	g := harness.Start(t, harness.Options{Shards: 3, Proxies: 1, DefaultFiles: true})
	client := proxyClient(t, g)
	writeOrders(t, client, "in the snapshots")
	archiver := o.start(g, strings.Replace(recipe(t, "Keep an archive")[0], "s3://backups/shop", address, 1))
	o.awaitArchive(g)
	site, lostSite := harness.Start(t, harness.Options{Shards: 2, DownAfter: calm}), recipe(t, "Recover from a lost site")
	follower := o.start(site, lostSite[0])

	writeOrders(t, client, "in the log")
	want := contentsOfGroup(t, g)
	mustRun(t, client, "FLUSHALL", "SET since-the-flush 1")
	want["since-the-flush"] = contentsOfGroup(t, g)["since-the-flush"]
	o.awaitArchive(g)
	flush := recipe(t, "Undo an accidental flush")
	listed := regexp.MustCompile(`(\S+) +FLUSHALL +on shard 1, 2, 3\n`).FindStringSubmatch(o.run(g, flush[0]))
	if listed == nil {
		t.Fatal("the flush is not listed:\n", o.run(g, flush[0]))
	}
	o.run(g, stampPattern.ReplaceAllString(flush[1], listed[1]))
	mustHave(t, want, g, "undoing the flush")

	o.awaitArchive(g)
	g.Master(2).Kill()
	g.AddNode()
	awaitStatusText(t, g, "holdfast replace-shard 2")
	healthy := keyIn(g.Shard(1))
	mustRun(t, client, "SET "+healthy+" 1")
	want[healthy] = want["since-the-flush"]
	replace, rest, _ := strings.Cut(strings.TrimSpace(recipe(t, "Restore a lost shard")[0]), "\n")
	o.run(g, replace)
	// By the time that a person has typed the next line, the archive has the empty shard.
	if listing := o.awaitArchive(g); !strings.Contains(listing, "shard 2  slots 5461-10922") {
		t.Error("the gap is not listed:\n", listing)
	}
	if output := o.run(g, "holdfast restore $ARCHIVE --slots 0-16383 --yes || true"); !strings.Contains(output, "by itself with --slots 5461-10922") {
		t.Error("healthy shards may go back with the lost one:\n", output)
	}
	o.run(g, rest)
	mustHave(t, want, g, "restoring the lost shard")
	g.MustCLI("check")

	if err := site.Client().Set(t.Context(), "early", 1, 0).Err(); !redis.HasErrorPrefix(err, "READONLY") {
		t.Error("a write to the standby gave ", err)
	}
	o.awaitArchive(g)
	archiver.AwaitOrKill(0)
	for _, p := range slices.Concat(g.Sentinels, g.Proxies, []*harness.Process{g.Master(1), g.Master(2), g.Master(3)}) {
		p.Kill()
	}
	o.start(site, lostSite[1]).AwaitOutput("took a snapshot")
	if follower.AwaitOrKill(time.Minute); !follower.State().Success() {
		t.Error("the follower did not end well")
	}
	mustHave(t, want, site, "promoting the standby")
	mustRun(t, site.Client(), "SET after-the-promotion 1")

	fresh := harness.Start(t, harness.Options{DownAfter: calm})
	o.run(fresh, lostSite[2])
	mustHave(t, want, fresh, "restoring without a standby")
}
