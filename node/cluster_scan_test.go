package node_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// walk follows a scan to its end, on whichever node each call is sent to.
func walk(t *testing.T, format, cursor string, nodes ...*process) (keys []string, calls int) {
	t.Helper()
	for more := true; more; more = cursor != "0" {
		reply := nodes[0].do(fmt.Sprintf(format, cursor))
		if strings.HasPrefix(reply.Text, "MOVED") {
			reply = nodes[1].do(fmt.Sprintf(format, cursor))
		}
		if reply.Type == '-' {
			t.Fatalf("%s at %s => %v", format, cursor, reply)
		}
		cursor, calls = reply.Elements[0].Text, calls+1
		for _, key := range reply.Elements[1].Elements {
			keys = append(keys, key.Text)
		}
	}
	slices.Sort(keys)
	return keys, calls
}

func TestAScanForOneHashTagWalksOnlyItsSlot(t *testing.T) {
	m := startMove(t)
	m.fill("SET {c}%d v", 2000)
	m.fill("SET {b}%d v", 100)
	m.source.expect("SET {b}{c} v", "+OK")
	m.target.expect("SET x{}{b} v", "+OK")
	if keys, _ := walk(t, "SCAN %s MATCH x{}{b*", "0", m.target); len(keys) != 1 {
		t.Errorf("an empty tag is none, but the scan found %q", keys)
	}
	m.target.expect("KEYS x{}*", `["x{}{b}"]`)
	for pattern, want := range map[string]struct{ keys, mostCalls int }{
		"{b}*": {101, 11}, "{b}7": {1, 11}, "{b}1?": {10, 11}, "{a}*": {0, 1},
		"*{b}*": {101, 300}, "{[bc]}7": {2, 300}, "*{c}": {1, 300}, "{b*": {101, 300},
	} {
		keys, calls := walk(t, "SCAN %s MATCH "+pattern, "0", m.source)
		if listed := m.source.do("KEYS " + pattern).Elements; len(keys) != want.keys || len(listed) != want.keys || calls > want.mostCalls {
			t.Errorf("%s: SCAN found %d keys in %d calls, and KEYS %d; want %+v", pattern, len(keys), calls, len(listed), want)
		}
	}
}

func TestClusterScanVisitsEveryShardAndOutlivesAFailover(t *testing.T) {
	m := startMove(t)
	m.fill("SET {b}%d v", 3000)
	m.fill("SADD {c}%d v", 50)
	m.target.expect("MSET {a}1 v {a}2 v", "+OK")
	for options, want := range map[string]int{
		"COUNT 100": 3052, "COUNT 100000": 3052, "COUNT 500 TYPE set": 50, "MATCH {a}*": 2, "COUNT 500 MATCH *}1": 3,
		"SLOT 15495": 2, "SLOT 15495 MATCH {b}*": 0,
	} {
		if keys, _ := walk(t, "CLUSTERSCAN %s "+options, "0", m.source, m.target); len(keys) != want || len(slices.Compact(keys)) != want {
			t.Errorf("%s: found %d keys, want %d", options, len(keys), want)
		}
	}
	m.addNode().expect("CLUSTERSCAN 0-{b}-0", "-")
	m.source.expect("CLUSTERSCAN {b}", "-ERR Invalid cursor")
	m.source.expect("CLUSTERSCAN 0-{b}-0 SLOT 1", "-ERR Cursor slot mismatch")
	m.source.expect("CLUSTERSCAN 0-{b}-0 SLOT 1 SLOT 1", "-ERR SLOT option can only be specified once")

	// A position means nothing to the next master, whose keys are in another order.
	halfway := m.source.do("CLUSTERSCAN 0-{b}-0 COUNT 1500").Elements[0].Text
	m.sourceReplica.expect("CLUSTER FAILOVER", "+OK")
	m.sourceReplica.await("GET {b}1", `"v"`)
	if keys, _ := walk(t, "CLUSTERSCAN %s COUNT 500 MATCH {b}*", halfway, m.sourceReplica); len(keys) != 3000 {
		t.Errorf("from %s, the new master gave %d of the slot's keys", halfway, len(keys))
	}

	m.source = m.sourceReplica
	m.open()
	stopped := m.source.do("CLUSTERSCAN 0-{f}-0").Elements[0].Text // Slot 3168.
	m.source.expect("CLUSTERSCAN "+stopped, "-TRYAGAIN Slot 3300")
}
