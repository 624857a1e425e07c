package sentinel

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

func sentinelSubcommands() []command {
	return []command{
		{name: "get-master-addr-by-name", arity: 3, run: (*session).masterAddr, syntax: "name", summary: "Returns the master's address."},
		{name: "masters", arity: 2, run: (*session).masters, summary: "Describes every master."},
		{name: "master", arity: 3, run: named((*session).master), syntax: "name", summary: "Describes one master."},
		{name: "replicas", arity: 3, run: named((*session).replicas), syntax: "name", summary: "Describes the master's replicas."},
		{name: "slaves", arity: 3, run: named((*session).replicas)},
		{name: "sentinels", arity: 3, run: named((*session).sentinels), syntax: "name", summary: "Describes the other sentinels."},
		{name: "failover", arity: -3, run: (*session).failoverByName, syntax: "name [COORDINATED]", summary: "Moves the master's role to an in-sync replica, losing nothing."},
		{name: "ckquorum", arity: 3, run: named((*session).checkQuorum), syntax: "name", summary: "Checks that enough sentinels are up for a failover."},
		{name: "myid", arity: 2, run: (*session).myID, summary: "Returns this sentinel's id."},
		{name: "config", arity: -4, run: (*session).config, syntax: "GET pattern [pattern ...]", summary: "Returns this sentinel's settings."},
		{name: "info-cache", arity: -3, run: (*session).infoCache, syntax: "name [name ...]", summary: "Returns what the nodes last reported, as lines of INFO."},
		{name: "is-master-down-by-addr", arity: 6, run: (*session).isMasterDown, syntax: "host port epoch id", summary: "Tells whether this sentinel sees a master as down. It gives no vote."},
		{name: "pending-scripts", arity: 2, run: (*session).pendingScripts, summary: "Returns nothing, as a sentinel runs no scripts."},
		{name: "flushconfig", arity: 2, run: (*session).flushConfig, summary: "Succeeds. A sentinel's state is always on its disk."},
		// These are Valkey's names.
		{name: "get-primary-addr-by-name", arity: 3, run: (*session).masterAddr},
		{name: "primaries", arity: 2, run: (*session).masters},
		{name: "primary", arity: 3, run: named((*session).master)},
		{name: "is-primary-down-by-addr", arity: 6, run: (*session).isMasterDown},

		{name: "debug", arity: -2, run: refuse("a sentinel's timers follow from down-after-milliseconds")},
		{name: "simulate-failure", arity: -3, run: refuse("a Holdfast sentinel simulates no crash: kill its process")},
		{name: "monitor", arity: -2, run: refuse("Holdfast sentinels manage only Holdfast nodes, which register themselves: start them with --sentinels and --group, and run holdfast create")},
		{name: "remove", arity: -2, run: refuse("a group holds the record of which nodes have its data, and cannot be removed")},
		{name: "reset", arity: -2, run: refuse("Holdfast sentinels discover nothing that could be reset: the topology is in their Raft log")},
		{name: "set", arity: -2, run: refuse("settings hold for all groups, and are given when a sentinel starts")},
	}
}

func refuse(reason string) func(*session, []string) error {
	return func(*session, []string) error { return resp.Error("ERR " + reason) }
}

func (s *session) monitored() []monitored {
	seen := s.lookout.look()
	views := slices.Clone(seen.views)
	if s.conn.IsTLS() {
		for i, view := range views {
			views[i] = withTLSPorts(view)
		}
	}
	all := monitoredIn(views...)
	for i, m := range all {
		all[i].doubted = m.deposed() || m.Failing && !seen.current
		all[i].linkTo = func(id topology.NodeID) link { return s.quorum.links.get(string(id)) }
	}
	return all
}

func (s *session) find(name string) (monitored, bool) {
	for _, m := range s.monitored() {
		if m.name == name {
			return m, true
		}
	}
	return monitored{}, false
}

// named looks up the master that a subcommand names.
func named(run func(*session, monitored) error) func(*session, []string) error {
	return func(s *session, args []string) error {
		m, ok := s.find(args[0])
		if !ok {
			return resp.Error("ERR No such master with that name")
		}
		return run(s, m)
	}
}

func (s *session) writeFields(f fields) {
	s.reply.Map(len(f) / 2)
	for _, word := range f {
		s.reply.BulkString(word)
	}
}

func writeEach[T any](s *session, items []T, describe func(T) fields) error {
	s.reply.Array(len(items))
	for _, item := range items {
		s.writeFields(describe(item))
	}
	return nil
}

func (s *session) otherSentinels() []message.SentinelStatus {
	status := s.quorum.status
	if s.conn.IsTLS() {
		status = s.quorum.statusWithTLSPorts
	}
	return slices.DeleteFunc(status(), func(peer message.SentinelStatus) bool { return peer.ID == s.quorum.raft.id })
}

func (s *session) masterAddr(args []string) error {
	if m, ok := s.find(args[0]); ok && !m.doubted {
		s.reply.BulkStrings(m.Master.Host, strconv.Itoa(m.Master.Port))
	} else {
		s.reply.NullArray()
	}
	return nil
}

func (s *session) masters([]string) error {
	others := len(s.otherSentinels())
	return writeEach(s, s.monitored(), func(m monitored) fields { return m.masterFields(others) })
}

func (s *session) master(m monitored) error {
	s.writeFields(m.masterFields(len(s.otherSentinels())))
	return nil
}

func (s *session) replicas(m monitored) error {
	announced := slices.DeleteFunc(m.replicas(), func(replica topology.Node) bool {
		report := m.view.Nodes[replica.ID].Report
		return report != nil && report.Unannounced
	})
	return writeEach(s, announced, m.replicaFields)
}

func (s *session) sentinels(m monitored) error {
	masters := len(monitoredIn(s.watchers.views()...))
	return writeEach(s, s.otherSentinels(), func(peer message.SentinelStatus) fields {
		return m.sentinelFields(peer, s.quorum.silence(peer.ID), s.quorum.links.get(peer.ID), masters)
	})
}

// failoverByName takes Valkey's COORDINATED, which asks for what every failover here is.
func (s *session) failoverByName(args []string) error {
	if len(args) > 2 || len(args) == 2 && !strings.EqualFold(args[1], "coordinated") {
		return errSyntax
	}
	return named((*session).failover)(s, args)
}

func (s *session) failover(m monitored) error {
	var err error
	s.conn.Wait(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, m.view.Group.DownAfter+raftTimeout)
		defer cancel()
		err = s.quorum.beginFailover(ctx, m.view.Group.Name, m.shard.ID)
	})
	if errors.Is(err, errInProgress) {
		return err
	}
	if message.Is(err, message.Refused) {
		return resp.Errorf("NOGOODSLAVE No suitable replica to promote (%s)", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return s.okUnless(err)
}

const errInProgress = resp.Error("INPROG Failover already in progress")

// beginFailover takes the epoch from the leader, which begins nothing for one that is over.
func (q *quorum) beginFailover(ctx context.Context, group string, id topology.ShardID) error {
	status, err := control.Status.Ask(ctx, q.sentinels, message.StatusRequest{Group: group})
	switch {
	case err != nil:
		return err
	case status.Group == nil || status.Group.Shard(id) == nil:
		return errors.New("the leader knows no such master")
	case status.Group.Shard(id).Failover != nil:
		return errInProgress
	}
	_, err = control.Failover.Ask(ctx, q.sentinels, message.FailoverRequest{Group: group, Shard: id, Epoch: status.Group.Shard(id).Epoch})
	return err
}

func (s *session) checkQuorum(m monitored) error {
	all := s.quorum.status()
	usable := 0
	for _, peer := range all {
		if !peer.Down {
			usable++
		}
	}
	var shortfalls []string
	if usable < m.view.Quorum {
		shortfalls = append(shortfalls, "Not enough available Sentinels to reach the specified quorum for this master")
	}
	if usable <= len(all)/2 {
		shortfalls = append(shortfalls, "Not enough available Sentinels to reach the majority and authorize a failover")
	}
	if len(shortfalls) > 0 {
		return resp.Errorf("NOQUORUM %d usable Sentinels. %s", usable, strings.Join(shortfalls, ". "))
	}
	s.reply.Status(fmt.Sprintf("OK %d usable Sentinels. Quorum and failover authorization can be reached", usable))
	return nil
}

func (s *session) isMasterDown(args []string) error {
	for _, number := range args[1:3] {
		if _, err := strconv.ParseInt(number, 10, 64); err != nil {
			return resp.Error("ERR value is not an integer or out of range")
		}
	}
	down := 0
	if slices.ContainsFunc(s.monitored(), func(m monitored) bool { return m.Failing && m.Master.Addr() == net.JoinHostPort(args[0], args[1]) }) {
		down = 1
	}
	s.reply.ArrayOf(down, "*", 0)
	return nil
}

func (s *session) infoCache(names []string) error {
	all := slices.DeleteFunc(s.monitored(), func(m monitored) bool { return !slices.Contains(names, m.name) })
	s.reply.Array(2 * len(all))
	for _, m := range all {
		nodes := append([]topology.Node{m.Master}, m.replicas()...)
		s.reply.BulkString(m.name)
		s.reply.Array(len(nodes))
		for _, node := range nodes {
			if seen := m.view.Nodes[node.ID]; seen.Report == nil {
				s.reply.ArrayOf(0, nil)
			} else {
				s.reply.ArrayOf(seen.Silence.Milliseconds(), m.reportAsInfo(node, seen.Report))
			}
		}
	}
	return nil
}

func (s *session) pendingScripts([]string) error {
	s.reply.Array(0)
	return nil
}

func (s *session) flushConfig([]string) error { return s.okUnless(nil) }

func (s *session) myID([]string) error {
	s.reply.BulkString(s.quorum.raft.id)
	return nil
}

func (s *session) config(args []string) error {
	if !strings.EqualFold(args[0], "get") {
		return resp.Error("ERR only SENTINEL CONFIG GET is supported: settings are given when a sentinel starts")
	}
	var f fields
	for _, pair := range s.visibleSettings(args[1:]) {
		f.add(pair.Name, pair.Value)
	}
	s.writeFields(f)
	return nil
}
