package oneserver_test

import (
	"fmt"
	"net"
	"strconv"
	"testing"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// A scan is one that is under way.
type scan struct {
	t              *testing.T
	c              *nodetest.Conn
	format, cursor string
	seen           map[string]bool
	returned       int
}

func beginScan(t *testing.T, c *nodetest.Conn, format string) *scan {
	return &scan{t: t, c: c, format: format, cursor: "0", seen: map[string]bool{}}
}

// step reports whether there is more.
func (s *scan) step() bool {
	s.t.Helper()
	reply := do(s.t, s.c, fmt.Sprintf(s.format, s.cursor))
	s.cursor = reply.Elements[0].Text
	if _, err := strconv.ParseUint(s.cursor, 10, 53); err != nil {
		s.t.Fatal(err)
	}
	for _, name := range reply.Elements[1].Elements {
		s.seen[name.Text] = true
		s.returned++
	}
	return s.cursor != "0"
}

func (s *scan) until(returned int) *scan {
	s.t.Helper()
	for s.returned < returned {
		if !s.step() {
			s.t.Fatalf("%s ended after %d", s.format, s.returned)
		}
	}
	return s
}

func (s *scan) finish(want, mostRepeated int) {
	s.t.Helper()
	for s.step() {
	}
	if len(s.seen) != want || s.returned-want > mostRepeated {
		s.t.Errorf("%s returned %d, of which %d differ; want %d", s.format, s.returned, len(s.seen), want)
	}
}

func TestAScanOfOneShardOutlivesAFailoverAndARestart(t *testing.T) {
	t.Parallel()
	group := holdfasttest.Shard(t, 1)
	c := nodetest.Dial(t, group.Proxy())
	fill(t, c, "SET %d v", 3000)
	beginScan(t, c, "SCAN %s COUNT 50").finish(3000, 0)

	s := beginScan(t, c, "SCAN %s COUNT 50").until(1500)
	group.Failover(group.Masters()[0])
	s.finish(3000, s.returned)

	s = beginScan(t, c, "SCAN %s COUNT 50").until(1500)
	master := group.Masters()[0]
	group.Kill(master)
	group.Restart(master)
	s.finish(3000, s.returned)
}

func TestAScanOfAClusterRepeatsOnlyTheSlotThatChangedHands(t *testing.T) {
	t.Parallel()
	group := holdfasttest.Cluster(t, 2, 1)
	c := nodetest.Dial(t, group.Proxy())
	fill(t, c, "SET {b}%d v", 3000)
	fill(t, c, "SET %d v", 1000)
	beginScan(t, c, "SCAN %s COUNT 50").finish(4000, 0)
	beginScan(t, c, "SCAN %s COUNT 1000000").finish(4000, 0)
	beginScan(t, c, "SCAN %s COUNT 500 MATCH {b}1*").finish(1111, 0)
	beginScan(t, c, "SCAN %s MATCH {a}*").finish(0, 0)

	for _, disturb := range []func(){
		func() { group.Failover(group.MasterOf("b")) },
		func() { group.MoveSlots(3000, 3400, group.MasterOf("a")) },
	} {
		s := beginScan(t, c, "SCAN %s COUNT 50").until(1700)
		disturb()
		s.finish(4000, s.returned-100) // About 200 keys are in earlier slots.
	}
}

func TestAScanWaitsAtASlotThatMovesKeyByKey(t *testing.T) {
	t.Parallel()
	group := holdfasttest.Cluster(t, 2, 0)
	c := nodetest.Dial(t, group.Proxy())
	source, target := nodetest.Dial(t, group.MasterOf("b")), nodetest.Dial(t, group.MasterOf("a"))
	sourceID, targetID := do(t, source, "CLUSTER MYID").Text, do(t, target, "CLUSTER MYID").Text
	host, port, _ := net.SplitHostPort(group.MasterOf("a"))
	fill(t, c, "SET {b}%d v", 2)
	target.Expect("CLUSTER SETSLOT 3300 IMPORTING "+sourceID, "+OK")
	source.Expect("CLUSTER SETSLOT 3300 MIGRATING "+targetID, "+OK")
	source.Expect("MIGRATE "+host+" "+port+" {b}0 0 5000", "+OK")

	s := beginScan(t, c, "SCAN %s")
	s.step()
	c.Send("SCAN " + s.cursor)
	source.Await("INFO commandstats", "...cmdstat_scan:calls=3...")
	source.Expect("MIGRATE "+host+" "+port+" {b}1 0 5000", "+OK")
	target.Expect("CLUSTER SETSLOT 3300 NODE "+targetID, "+OK")
	c.Expect("", `["...", ["{b}...", "{b}..."]]`)
}

// All nodes of a test share the seed that orders elements, so this can see only that a scan starts again.
func TestAScanOfACollectionStartsAgainAtAnotherMaster(t *testing.T) {
	t.Parallel()
	group := holdfasttest.Cluster(t, 2, 1)
	c := nodetest.Dial(t, group.Proxy())
	fill(t, c, "HSET {b}h m%d v", 2000)
	fill(t, c, "SADD {b}s m%d", 2000)
	fill(t, c, "ZADD {b}z 1 m%d", 2000)
	for _, disturb := range []func(){
		nil,
		func() { group.Failover(group.MasterOf("b")) },
		func() { group.MoveSlots(3300, 3300, group.MasterOf("a")) },
	} {
		var scans []*scan
		for _, format := range []string{"HSCAN {b}h %s NOVALUES", "SSCAN {b}s %s", "ZSCAN {b}z %s NOSCORES"} {
			scans = append(scans, beginScan(t, c, format).until(1000))
		}
		if disturb != nil {
			disturb()
			for _, s := range scans {
				s.seen, s.returned = map[string]bool{}, 0
			}
		}
		for _, s := range scans {
			s.finish(2000, 0)
		}
	}
}
