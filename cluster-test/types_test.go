package clustertest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/quoted"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/types"
)

// The keys of all samples have this tag, whose slot is the first shard's.
const sampleTag, sampleSlot = "{b}", "3300"

// A specimen is a sample under a key.
type specimen struct {
	typeSamples
	key string
	// large is the type's IsLarge.
	large bool
	// contents is what the reads showed when it was new.
	contents []string
}

// A keyClient runs commands in which $ is a key, and ends the test at an error.
type keyClient struct {
	t *testing.T
	*nodetest.Conn
}

func clientOf(t *testing.T, p *harness.Process) keyClient {
	return keyClient{t, nodetest.Dial(t, p.Addr())}
}

func (c keyClient) run(key string, commands ...string) (replies []resp.Value) {
	c.t.Helper()
	for batch := range slices.Chunk(commands, 500) {
		var lines []string
		for _, command := range batch {
			lines = append(lines, strings.ReplaceAll(command, " $", " "+quoted.Join(key)))
		}
		c.Send(lines...)
		for _, line := range lines {
			reply, err := c.ReadValue()
			if err != nil || reply.Type == '-' {
				c.t.Fatalf("%.200s: %v %v", line, reply, err)
			}
			replies = append(replies, reply)
		}
	}
	return replies
}

func (c keyClient) text(key, command string) string {
	c.t.Helper()
	return c.run(key, command)[0].Text
}

func (c keyClient) digest(key string) string {
	c.t.Helper()
	return c.run(key, "DEBUG DIGEST-VALUE $")[0].String()
}

var (
	streamLayout = regexp.MustCompile(`"radix-tree-\w+", :\d+`)
	// consumerTimes start afresh when a large stream is rebuilt.
	consumerTimes = regexp.MustCompile(`"(seen|active)-time", :-?\d+`)
)

// contentsOf returns the replies that show a specimen's value under a key, each after its command.
func (c keyClient) contentsOf(s specimen, key string) (contents []string) {
	c.t.Helper()
	reads := append(do("TYPE $", "OBJECT ENCODING $", "PEXPIRETIME $", "DEBUG DIGEST-VALUE $"), s.reads...)
	for i, reply := range c.run(key, reads...) {
		if reads[i] == "HGETALL $" {
			pairs := slices.SortedFunc(slices.Chunk(reply.Elements, 2), func(a, b []resp.Value) int { return strings.Compare(a[0].Text, b[0].Text) })
			reply.Elements = slices.Concat(pairs...)
		}
		text := reply.String()
		if strings.HasPrefix(reads[i], "XINFO STREAM") {
			if text = streamLayout.ReplaceAllString(text, ""); s.large {
				text = consumerTimes.ReplaceAllString(text, "")
			}
		}
		contents = append(contents, reads[i]+" => "+text)
	}
	return contents
}

func (c keyClient) mustHold(s specimen, key, after string) {
	c.t.Helper()
	for i, got := range c.contentsOf(s, key) {
		if want := s.contents[i]; got != want {
			same := 0
			for same < min(len(got), len(want)) && got[same] == want[same] {
				same++
			}
			from := max(same-60, 0)
			c.t.Errorf("%s, after %s: %.30s\n got …%.200s\nwant …%.200s", s.key, after, want, got[from:], want[from:])
		}
	}
}

func (c keyClient) mustHoldAll(specimens []specimen, after string) {
	c.t.Helper()
	for _, s := range specimens {
		c.mustHold(s, s.key, after)
	}
	c.Expect("DBSIZE", fmt.Sprint(":", len(specimens)))
}

func isLarge(t *testing.T, payload string) bool {
	data := keyspace.New(1, false)
	defer data.Close()
	v := data.NewValue(keyspace.String)
	defer v.Remove()
	if err := rdb.Restore([]byte(payload), v, rdb.Options{Encoding: &config.Default[config.Node]().Encoding}); err != nil {
		t.Fatal(err)
	}
	return types.Of(v).IsLarge(v)
}

// createSpecimens stores each sample of each type, with and without a deadline.
func createSpecimens(c keyClient) (specimens []specimen) {
	for _, valueType := range types.All() {
		name, sizes := valueType.Name(), map[bool]bool{}
		for _, sample := range samplesByType[name].samples {
			for suffix, deadline := range map[string][]string{"": nil, ", timed": do("PEXPIREAT $ " + farOff)} {
				s := specimen{typeSamples: samplesByType[name], key: sampleTag + name + ": " + sample.name + suffix}
				c.run(s.key, slices.Concat(sample.commands, deadline)...)
				if got, want := c.text(s.key, "TYPE $")+" "+c.text(s.key, "OBJECT ENCODING $"), name+" "+sample.encoding; got != want {
					c.t.Errorf("%s is a %s, not a %s", s.key, got, want)
				}
				s.large = isLarge(c.t, c.text(s.key, "DUMP $"))
				s.contents, sizes[s.large] = c.contentsOf(s, s.key), true
				specimens = append(specimens, s)
			}
		}
		if its := samplesByType[name]; len(sizes) < 2 || len(its.reads) == 0 || len(its.changes) == 0 {
			c.t.Fatalf("samplesByType needs reads, changes, a small sample and a large one for the type %s", name)
		}
		found := c.run(name, "SCAN 0 COUNT 10000 TYPE $")[0].Elements[1].Elements
		if want := 2 * len(samplesByType[name].samples); len(found) != want {
			c.t.Errorf("SCAN finds %d keys of the type %s, not %d", len(found), name, want)
		}
	}
	return specimens
}

func TestEveryTypeOfValueSurvivesEveryWayOfCopyingIt(t *testing.T) {
	t.Parallel()
	debug := []string{"--enable-debug-command", "yes"}
	g := harness.Start(t, harness.Options{Shards: 2, DownAfter: calm, NodeArgs: debug})
	source, target := clientOf(t, g.Master(1)), clientOf(t, g.Master(2))
	specimens := createSpecimens(source)

	const other = sampleTag + "other"
	digests := map[string]string{}
	for _, s := range specimens {
		payload, deadline := source.text(s.key, "DUMP $"), strings.Replace(source.text(s.key, "PEXPIRETIME $"), "-1", "0", 1)
		source.SendWords([]string{"RESTORE", other, deadline, payload, "ABSTTL", "REPLACE"})
		source.Expect("", "+OK")
		source.mustHold(s, other, "DUMP and RESTORE")

		source.run(s.key, "COPY $ "+other+" REPLACE")
		source.mustHold(s, other, "COPY")

		for _, change := range append(do("EXISTS $"), s.changes...) {
			source.run(s.key, "COPY $ "+other+" REPLACE")
			source.run(other, change)
			digest, value := source.digest(other), s.key+" after "+change
			if twin, taken := digests[digest]; taken {
				t.Errorf("%s has the digest of %s", value, twin)
			}
			digests[digest] = value
		}
	}
	source.run(other, "DEL $")
	source.mustHoldAll(specimens, "changes to its copy")

	for _, settings := range []string{"rdb-dialect redis rdbcompression yes", "rdb-dialect valkey rdbcompression no"} {
		source.run("", "CONFIG SET "+settings, "SAVE")
		dir := t.TempDir()
		if err := os.Link(filepath.Join(g.Master(1).Dir(), "dump.rdb"), filepath.Join(dir, "dump.rdb")); err != nil {
			t.Fatal(err)
		}
		loaded := clientOf(t, harness.StartStandalone(t, append(debug, "--dir", dir, "--appendonly", "no")...))
		loaded.Await("PING", "+PONG")
		loaded.mustHoldAll(specimens, "saving with "+settings+", and loading")
	}

	g.MustCLI("reshard", "--slots", sampleSlot, "--to", g.Master(2).Addr(), "--yes")
	target.mustHoldAll(specimens, "a reshard")

	backup := filepath.Join(t.TempDir(), "backup")
	g.MustCLI("backup", backup)
	target.run("", "FLUSHALL")
	g.MustCLI("restore", backup, "--yes")
	target.mustHoldAll(specimens, "a backup and a restore")
	g.MustCLI("restore", backup, "--match", "*", "--exact", "--yes")
	target.mustHoldAll(specimens, "a restore into a live group")
}
