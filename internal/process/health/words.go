package health

import (
	"fmt"

	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// Standing says how well a replica keeps up.
func (n Node) Standing() string {
	if !n.Up {
		return "down"
	}
	standing := "not in sync"
	if n.InSync {
		standing = "in sync"
	}
	if n.LagBytes > 0 {
		standing += ", " + ByteSize(n.LagBytes) + " behind"
	}
	return standing
}

// ProxyStanding says how a proxy fares, as in "ready, 12 clients, 3 held".
func ProxyStanding(p message.ProxyStatus) string {
	standing := string(p.State)
	if p.Clients == 1 {
		standing += ", 1 client"
	} else if p.Clients > 1 {
		standing += fmt.Sprintf(", %d clients", p.Clients)
	}
	if p.HeldClients > 0 {
		standing += fmt.Sprintf(", %d held", p.HeldClients)
	}
	return standing
}

// ByteSize writes a size for people, as in "1.5 MB".
func ByteSize(bytes int64) string {
	if bytes < 1000 {
		return fmt.Sprint(bytes, " B")
	}
	size, prefixes := float64(bytes)/1000, "kMGTPE"
	for ; size >= 1000; size /= 1000 {
		prefixes = prefixes[1:]
	}
	return fmt.Sprintf("%.1f %cB", size, prefixes[0])
}
