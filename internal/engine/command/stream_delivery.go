package command

import (
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/types/stream"
)

// A delivery gives entries to one consumer, for XREADGROUP, XCLAIM and XAUTOCLAIM.
// It logs them as XCLAIM with a fixed time, which Redis replicas accept too.
type delivery struct {
	c        *Call
	name     []byte
	group    stream.Group
	consumer stream.Consumer
	time     int64
	// deliveries replaces each entry's count, unless it is negative. The count
	// then rises by one, except with justID.
	deliveries int64
	justID     bool
	// dropped holds the pending entries that turned out to be deleted.
	given, dropped []stream.ID
}

// newDelivery creates the consumer if need be, and marks it as seen.
func newDelivery(c *Call, name []byte, group stream.Group, consumerName []byte) delivery {
	consumer, found := group.Consumer(consumerName)
	if found {
		consumer.SetSeen(c.Now())
	} else {
		consumer = addConsumer(c, name, group, consumerName)
	}
	return delivery{c: c, name: name, group: group, consumer: consumer, time: c.Now(), deliveries: -1}
}

func addConsumer(c *Call, name []byte, group stream.Group, consumerName []byte) stream.Consumer {
	consumer := group.AddConsumer(consumerName, c.Now())
	changedGroup(c, name, "xgroup-createconsumer")
	c.Effect("XGROUP", []byte("CREATECONSUMER"), name, group.Name(), consumerName)
	return consumer
}

func changedGroup(c *Call, name []byte, event string) {
	c.ChangedQuietly(name)
	c.Notify(name, config.EventStream, event)
}

func moveGroup(c *Call, name []byte, group stream.Group, to stream.Position) {
	group.SetPosition(to)
	c.ChangedQuietly(name)
	c.Effect("XGROUP", []byte("SETID"), name, group.Name(), idArg(c, to.LastID), []byte("ENTRIESREAD"), c.IntArg(to.EntriesRead))
}

func (d *delivery) give(pending stream.Pending) {
	if d.deliveries >= 0 {
		pending.Deliveries = d.deliveries
	} else if !d.justID {
		pending.Deliveries = pending.OneMoreDelivery()
	}
	pending.Owner, pending.Delivered = d.consumer, d.time
	d.group.SetPending(pending)
	d.consumer.SetActive(d.c.Now())
	d.given = append(d.given, pending.ID)
}

// drop forgets a pending entry that is no longer in the stream.
func (d *delivery) drop(id stream.ID) {
	if d.group.Acknowledge(id) {
		d.dropped = append(d.dropped, id)
	}
}

func (d *delivery) log() {
	c := d.c
	if len(d.dropped) > 0 {
		d.beginEffect("XACK", len(d.dropped), func(w *resp.Writer) { replyIDs(w, d.dropped) })
	}
	if len(d.given) == 0 {
		return
	}
	options := append(make([][]byte, 0, 6), []byte("TIME"), c.IntArg(d.time), []byte("FORCE"))
	if d.deliveries >= 0 {
		options = append(options, []byte("RETRYCOUNT"), c.IntArg(d.deliveries))
	}
	if d.deliveries >= 0 || d.justID {
		options = append(options, []byte("JUSTID"))
	}
	d.beginEffect("XCLAIM", 2+len(d.given)+len(options), func(w *resp.Writer) {
		w.Bulk(d.consumer.Name())
		w.BulkString("0")
		replyIDs(w, d.given)
		for _, option := range options {
			w.Bulk(option)
		}
	})
}

// beginEffect logs a command with the key, the group, and so many arguments that rest writes.
func (d *delivery) beginEffect(command string, args int, rest func(*resp.Writer)) {
	d.c.ChangedQuietly(d.name)
	if w := d.c.BeginEffect(command, 2+args); w != nil {
		w.Bulk(d.name)
		w.Bulk(d.group.Name())
		rest(w)
	}
}

func replyIDs(reply *resp.Writer, ids []stream.ID) {
	for _, id := range ids {
		replyID(reply, id)
	}
}
