package admin

import (
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
)

// usualClientBytes is room for a line of CLIENT LIST.
const usualClientBytes = 384

func clientInfo(c *Call) error {
	replyText(c.Reply, append(c.Client.AppendDescription(make([]byte, 0, usualClientBytes), c.Client), '\n'))
	return nil
}

func clientList(c *Call) error {
	clients, err := matchingClients(c, c.Args[2:], false)
	lines := make([]byte, 0, usualClientBytes*len(clients))
	for _, client := range clients {
		lines = append(c.Client.AppendRecency(c.Client.AppendDescription(lines, client), client), '\n')
	}
	replyText(c.Reply, lines)
	return err
}

func clientKill(c *Call) error {
	filters, oldForm := c.Args[2:], len(c.Args) == 3
	if oldForm {
		filters = [][]byte{[]byte("ADDR"), c.Args[2]}
	}
	if closeLinks := linkCloser(c, filters); closeLinks != nil {
		c.Reply.Int(closeLinks())
		return nil
	}
	clients, err := matchingClients(c, filters, !oldForm)
	if err != nil {
		return err
	}
	for _, client := range clients {
		c.Disconnect(client)
	}
	switch {
	case !oldForm:
		c.Reply.Int(len(clients))
	case len(clients) == 0:
		return resp.Error("ERR No such client")
	default:
		c.Reply.OK()
	}
	return nil
}

// linkCloser returns nil unless the only filter is the type of a replication link.
func linkCloser(c *Call, filters [][]byte) func() int {
	switch {
	case len(filters) != 2 || !parse.Is(filters[0], "TYPE"):
	case parse.Is(filters[1], "MASTER") || parse.Is(filters[1], "PRIMARY"):
		return c.Engine.Hooks.CloseMasterLink
	case parse.Is(filters[1], "REPLICA") || parse.Is(filters[1], "SLAVE"):
		return c.Engine.Hooks.CloseReplicaLinks
	}
	return nil
}
