// Package holdfasttest runs Holdfast inside a Go test: a standalone [Node], a [Shard] behind
// a sentinel, or a [Cluster]. They are the real servers, on free ports of 127.0.0.1, and any
// Redis client can use them. [Group.Proxy] gives a shard or a cluster one address.
//
//	client := redis.NewClient(&redis.Options{Addr: holdfasttest.Node(t).Addr()})
//
// Everything ends with the test, and is safe under t.Parallel. Nothing is printed unless the
// test fails, and then the servers' logs are. No function returns an error: each fails the
// test that the servers were started for, so call them from that test's goroutine.
//
// # Settings
//
// Each setting is a line as it stands in a configuration file, and applies to every node:
//
//	holdfasttest.Node(t, "requirepass secret", "maxmemory 10mb")
//
// Unlike a real node, these keep no data files unless "appendonly yes" or "save" asks for
// them, have no maxmemory unless one is given, and ignore HOLDFAST_* variables. In a group,
// down-after-milliseconds is 1000.
package holdfasttest

import (
	"testing"
	"time"
)

// A Server is a standalone node.
type Server struct {
	site *site
	node *process
}

// Node starts a standalone node, and returns once it serves.
func Node(t testing.TB, settings ...string) *Server {
	t.Helper()
	s := &Server{site: newSite(t)}
	s.site.do("Node", func() (err error) {
		if s.node, err = s.site.addNode(standalone, settings); err != nil {
			return err
		}
		return s.site.start(s.node)
	})
	return s
}

// Addr returns the node's address, as host:port. A restart does not change it.
func (s *Server) Addr() string { return s.node.addr }

// Kill ends the node as a crash would: its connections are cut, and it saves nothing.
func (s *Server) Kill() {
	s.site.t.Helper()
	s.site.do("Kill", s.node.kill)
}

// Restart starts the node again after Kill or SHUTDOWN, and returns once it serves.
// It is empty, unless its settings keep data files.
func (s *Server) Restart() {
	s.site.t.Helper()
	s.site.do("Restart", func() error { return s.site.start(s.node) })
}

// AdvanceClock moves the node's clock forward, so that keys and hash fields expire and TIME
// is later. The clock runs on from there. Timeouts, such as BLPOP's, keep to real time.
func (s *Server) AdvanceClock(d time.Duration) {
	s.site.t.Helper()
	s.site.do("AdvanceClock", func() error { return s.site.advanceClock(d) })
}
