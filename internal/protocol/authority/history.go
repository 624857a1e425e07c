package authority

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

const (
	// keptRecords bounds the records of each name, so that a flood of flushes pushes out no loss.
	keptRecords    = 100
	maxRecordBytes = 500
)

// A chronicle adds to the history of one command's group.
type chronicle struct {
	command Command
	records []message.Record
	changed bool
}

func (c *chronicle) add(name, format string, args ...any) *message.Record {
	record := message.Record{Number: 1, Time: c.command.At, Name: name, Text: fmt.Sprintf(format, args...)}
	if len(record.Text) > maxRecordBytes {
		record.Text = strings.ToValidUTF8(record.Text[:maxRecordBytes], "") + "…"
	}
	if n := len(c.records); n > 0 {
		record.Number = c.records[n-1].Number + 1
	}
	if !c.changed {
		c.records, c.changed = slices.Clone(c.records), true
	}
	namesakes, oldest := 0, 0
	for i, other := range slices.Backward(c.records) {
		if other.Name == name {
			namesakes, oldest = namesakes+1, i
		}
	}
	if namesakes >= keptRecords {
		c.records = slices.Delete(c.records, oldest, oldest+1)
	}
	c.records = append(c.records, record)
	return &c.records[len(c.records)-1]
}

// into returns the histories of all groups, with this one's.
func (c *chronicle) into(all map[string][]message.Record) map[string][]message.Record {
	if !c.changed {
		return all
	}
	next := make(map[string][]message.Record, len(all)+1)
	maps.Copy(next, all)
	next[c.command.Group] = c.records
	return next
}

// noteFlush leaves the group as it is, so that no node hears of it.
func (s State) noteFlush(command Command) State {
	c, flushed := chronicle{command: command, records: s.History[command.Group]}, command.Flushed
	if s.Groups[command.Group] != nil && !slices.ContainsFunc(c.records, func(r message.Record) bool { return r.Token == flushed.Token }) {
		c.add("+flush", "%s", flushed.Text).Token = flushed.Token
	}
	return State{Groups: s.Groups, History: c.into(s.History)}
}

// noteChanges records what matters of a change to a group. before is nil for a new one.
func (s State) noteChanges(command Command, before, after *topology.Group) map[string][]message.Record {
	c := chronicle{command: command, records: s.History[command.Group]}
	switch {
	case command.Restore != nil:
		if before == nil || before.ID != after.ID {
			c.records = command.History
		}
		before = command.Restore
		c.add("+recovered", "holdfast recover went on from version %d", before.Version)
	case before == nil:
		return s.History
	case after.Dispute != nil:
		c.add("+disputed", "%s", after.Dispute.Explain())
	case after.Level != before.Level:
		c.add("+level", "the group has reached feature level %d", after.Level)
	case after.Conversion.Done != before.Conversion.Done:
		c.add("+converted", "the group is a cluster, with %d databases", after.Conversion.Databases)
	case after.Conversion != before.Conversion:
		c.add("+converting", "the group has begun to become a cluster")
	}
	if appoint := command.Appoint; appoint != nil {
		old := before.Shard(appoint.Shard)
		c.add("+new-master", "shard %d: %s follows %s at epoch %d, in a failover that was %s",
			old.ID, after.Node(appoint.Master.Node).Addr(), before.Node(old.Master.Node).Addr(), appoint.Epoch, old.Failover.Kind)
	}
	for _, loss := range after.Losses {
		if old := before.LossOf(loss.Shard); old == nil || old.Epoch != loss.Epoch {
			c.add("+loss", "shard %d: %s", loss.Shard, loss.Reason)
		}
	}
	if req := command.AcknowledgeLoss; req != nil {
		c.add("-loss", "shard %d: an operator acknowledged the loss at epoch %d", req.Shard, req.Epoch)
	}
	if command.Restore == nil && before.Shared.Version != after.Shared.Version {
		c.noteNames("+users", before.Shared.Users, after.Shared.Users)
		c.noteNames("+functions", before.Shared.Functions, after.Shared.Functions)
		c.noteNames("+settings", before.Shared.Settings, after.Shared.Settings)
	}
	return c.into(s.History)
}

// noteNames leaves out the values, which may be secret.
func (c *chronicle) noteNames(name string, before, after map[string]string) {
	change := difference(before, after)
	if names := slices.Concat(slices.Sorted(maps.Keys(change.Put)), change.Removed); len(names) > 0 {
		c.add(name, "changed %s", strings.Join(names, ", "))
	}
}
