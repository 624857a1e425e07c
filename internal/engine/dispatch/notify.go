package dispatch

import (
	"bytes"
	"fmt"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/network/pubsub"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// Overwritten announces that a key's value is replaced as a whole.
func (c *Call) Overwritten(name []byte, old, fresh keyspace.Kind) {
	if c.settings.NotifyKeyspaceEvents&(config.EventOverwritten|config.EventTypeChanged) != 0 {
		c.overwritten(name, old != fresh)
	}
}

func (c *Call) overwritten(name []byte, typeChanged bool) {
	if c.Notify(name, config.EventOverwritten, "overwritten"); typeChanged {
		c.Notify(name, config.EventTypeChanged, "type_changed")
	}
}

// NotifiesFields reports whether NotifyFields may publish, so that a handler can skip listing them.
func (c *Call) NotifiesFields() bool { return c.settings.NotifyKeyspaceEvents&config.EventSubkeys != 0 }

// NotifyFields follows Changed on a hash, and says which fields the event concerns:
// the first of each so many arguments.
func (c *Call) NotifyFields(name []byte, event string, args [][]byte, width int) {
	if c.NotifiesFields() {
		c.notifyFields(name, event, args, width)
	}
}

func (c *Call) notifyFields(name []byte, event string, args [][]byte, width int) {
	hub, enabled := &c.engine.Hub, c.settings.NotifyKeyspaceEvents
	if enabled&config.EventHash == 0 || len(args) == 0 || hub.Idle() || c.state.Shelter != nil && c.state.Shelter.Hidden.Has(slots.Of(name)) {
		return
	}
	// A field may hold any bytes, so each comes after its length. The arguments
	// do not last until the log has the command, and fields points into the list.
	var list []byte
	var fields [][2]int
	for i := 0; i < len(args); i += width {
		list = fmt.Appendf(list, "%d:%s,", len(args[i]), args[i])
		fields = append(fields, [2]int{len(list) - 1 - len(args[i]), len(list) - 1})
	}
	db, key, list := c.DB(), bytes.Clone(name), list[:len(list)-1]
	c.whenLogged(func(hold server.Hold) {
		if enabled&config.EventSubkeyspace != 0 {
			hub.Publish(pubsub.Channel, fmt.Appendf(nil, "__subkeyspace@%d__:%s", db, key), fmt.Appendf(nil, "%s|%s", event, list), hold)
		}
		if enabled&config.EventSubkeyevent != 0 {
			hub.Publish(pubsub.Channel, fmt.Appendf(nil, "__subkeyevent@%d__:%s", db, event), fmt.Appendf(nil, "%d:%s|%s", len(key), key, list), hold)
		}
		// A line break ends the key in this channel, so a key that has one is left out.
		if enabled&config.EventSubkeyspaceItem != 0 && !bytes.ContainsRune(key, '\n') {
			for _, at := range fields {
				hub.Publish(pubsub.Channel, fmt.Appendf(nil, "__subkeyspaceitem@%d__:%s\n%s", db, key, list[at[0]:at[1]]), []byte(event), hold)
			}
		}
		if enabled&config.EventSubkeyspaceEvent != 0 {
			hub.Publish(pubsub.Channel, fmt.Appendf(nil, "__subkeyspaceevent@%d__:%s|%s", db, event, key), list, hold)
		}
	})
}
