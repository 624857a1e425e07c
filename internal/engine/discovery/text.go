package discovery

import (
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/relay"
	"github.com/holdfast-kv/holdfast/slots"
)

// Nodes is the reply to CLUSTER NODES.
func (v View) Nodes() string {
	var text strings.Builder
	for _, shard := range v.shards() {
		for _, id := range shard.Nodes() {
			text.WriteString(v.line(&shard, v.Group.Node(id)) + "\n")
		}
	}
	return text.String()
}

// Replicas is the reply to CLUSTER REPLICAS.
func (v View) Replicas(master topology.NodeID) ([]string, error) {
	for _, shard := range v.shards() {
		if !shard.Has(master) {
			continue
		}
		if shard.Master.Node != master {
			return nil, resp.Error("ERR The specified node is not a master")
		}
		var lines []string
		for _, id := range shard.Replicas {
			lines = append(lines, v.line(&shard, v.Group.Node(id)))
		}
		return lines, nil
	}
	return nil, resp.Errorf("ERR Unknown node %s", master)
}

func (v View) line(shard *topology.Shard, node *topology.Node) string {
	flags, master, ranges := "slave", string(shard.Master.Node), ""
	if node.ID == shard.Master.Node {
		flags, master = "master", "-"
		for _, r := range shard.Slots {
			ranges += " " + r.String()
		}
		if node.ID == v.Self {
			ranges += v.openSlots(shard.Migrating, "->-") + v.openSlots(shard.Importing, "-<-")
		}
	}
	addr, link := fmt.Sprintf("%s:%d@%d", v.IP(node), v.Port(node), node.ControlPort()), "disconnected"
	if node.Contact.Hostname != "" {
		addr += "," + node.Contact.Hostname
	}
	switch {
	// Clients that route by this reply pass over a node with that flag.
	case node.ID == v.Self && v.isSpare() && len(v.Group.Shards) > 0:
		flags, link = "myself,"+flags+",noaddr", "connected"
	case node.ID == v.Self:
		flags, link = "myself,"+flags, "connected"
	case node.Displaced:
		flags, addr = flags+",fail,noaddr", ":0@0"
	case node.Down:
		flags += ",fail"
	case v.Suspects(node.ID):
		flags += ",fail?"
	default:
		link = "connected"
	}
	return fmt.Sprintf("%s %s %s %s 0 %d %d %s%s", node.ID, addr, flags, master, v.NowMillis, shard.Epoch, link, ranges)
}

func (v View) openSlots(open topology.OpenSlots, arrow string) (text string) {
	for _, o := range open {
		if peer := v.Group.Shard(o.Peer); peer != nil {
			text += fmt.Sprintf(" [%d%s%s]", o.Slot, arrow, peer.Master.Node)
		}
	}
	return text
}

// ShardID is the reply to CLUSTER MYSHARDID.
func (v View) ShardID() string {
	name := string(v.Self)
	if shard := v.Group.ShardOf(v.Self); shard != nil {
		name = fmt.Sprint(v.Group.ID, "/", shard.ID)
	}
	sum := sha1.Sum([]byte(name))
	return hex.EncodeToString(sum[:])
}

// Info is the reply to CLUSTER INFO. Its messages are the published ones.
func (v View) Info(messages relay.Stats) string {
	var assigned, suspected, failed, known, size int
	var epoch topology.Epoch
	for _, shard := range v.shards() {
		count := slotCount(&shard)
		assigned += count
		known += 1 + len(shard.Replicas)
		size += min(count, 1)
		if master := v.Group.Node(shard.Master.Node); !Served(v.Group, &shard) {
			failed += count
		} else if master.ID != v.Self && (gone(master) || v.Suspects(master.ID)) {
			suspected += count
		}
		if shard.Has(v.Self) {
			epoch = shard.Epoch
		}
	}
	// redis-cli --cluster takes only a node that knows no other.
	if v.isSpare() {
		known = 1
	}
	state := "fail"
	if served := assigned - failed; v.Registered && (served == slots.Count || served > 0 && !v.RequireFullCoverage) {
		state = "ok"
	}
	var text strings.Builder
	field := func(name string, value any) { fmt.Fprintf(&text, "cluster_%s:%v\r\n", name, value) }
	field("state", state)
	field("slots_assigned", assigned)
	field("slots_ok", assigned-suspected-failed)
	field("slots_pfail", suspected)
	field("slots_fail", failed)
	suspectedNodes, failedNodes := v.troubledNodes()
	field("nodes_pfail", suspectedNodes)
	field("nodes_fail", failedNodes)
	field("known_nodes", known)
	field("size", size)
	field("current_epoch", v.Group.Epoch)
	field("my_epoch", epoch)
	field("stats_messages_sent", messages.Sent)
	field("stats_messages_received", messages.Received)
	fmt.Fprintf(&text, "total_cluster_links_buffer_limit_exceeded:%d\r\n", messages.Overflows)
	return text.String()
}

// troubledNodes counts the nodes that CLUSTER NODES flags as fail? and as fail.
func (v View) troubledNodes() (suspected, failed int) {
	for _, shard := range v.shards() {
		for _, id := range shard.Nodes() {
			switch {
			case id == v.Self:
			case gone(v.Group.Node(id)):
				failed++
			case v.Suspects(id):
				suspected++
			}
		}
	}
	return suspected, failed
}
