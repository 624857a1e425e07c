package forward_test

import (
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// In a cluster of two shards, the keys b and c are on the first, and a and d on the second.
const slotOfB = 3300

// A stage is a group behind a proxy.
type stage struct {
	*holdfasttest.Group
	t    *testing.T
	addr string
}

func onShard(t *testing.T, replicas int, proxySettings ...string) stage {
	t.Parallel()
	g := holdfasttest.Shard(t, replicas)
	return stage{g, t, g.Proxy(proxySettings...)}
}

func onCluster(t *testing.T, replicas int, proxySettings ...string) stage {
	t.Parallel()
	g := holdfasttest.Cluster(t, 2, replicas, "cluster-databases 4")
	return stage{g, t, g.Proxy(proxySettings...)}
}

func (s stage) dial() *nodetest.Conn { return nodetest.Dial(s.t, s.addr) }

// direct connects to the master of a key, past the proxy.
func (s stage) direct(key string) *nodetest.Conn { return nodetest.Dial(s.t, s.MasterOf(key)) }

// awaitBlocked returns once the master of a key has so many blocked clients.
func (s stage) awaitBlocked(key, count string) {
	s.t.Helper()
	s.direct(key).Await("INFO clients", "...blocked_clients:"+count+`\r...`)
}

// converse checks lines of the form "command => reply".
func converse(c *nodetest.Conn, script string) {
	for line := range strings.Lines(strings.TrimSpace(script)) {
		command, reply, _ := strings.Cut(line, "=>")
		c.Expect(strings.TrimSpace(command), strings.TrimSpace(reply))
	}
}

// pipeline is converse with all commands in one write.
func pipeline(c *nodetest.Conn, script string) {
	var commands, replies []string
	for line := range strings.Lines(strings.TrimSpace(script)) {
		command, reply, _ := strings.Cut(line, "=>")
		commands, replies = append(commands, strings.TrimSpace(command)), append(replies, strings.TrimSpace(reply))
	}
	c.Send(commands...)
	for _, reply := range replies {
		if reply != "" {
			c.Expect("", reply)
		}
	}
}
