package config

import (
	"fmt"
	"net"
	"slices"
	"strings"
)

// Inherited is what a Redis Sentinel noted of its peers when it rewrote its file.
type Inherited struct {
	// Rewritten says that a Redis Sentinel has run on the file.
	Rewritten bool
	// Peers holds the addresses of its known-sentinel lines.
	Peers []string
	// Masters holds the names of its monitor lines.
	Masters []string
}

// sentinelState holds the directives in which a Redis Sentinel keeps its state, and the one by
// which it learns the names of a master's commands. Raft and the control port replace them.
var sentinelState = []string{
	"myid", "current-epoch", "config-epoch", "leader-epoch", "known-replica", "known-slave", "known-sentinel", "rename-command",
}

// directive takes the words after "sentinel", which are "NAME [GROUP] VALUE". It returns them
// as "NAME VALUE", or nothing if they are no setting. A sentinel's settings hold for all its groups.
func (s *Sentinel) directive(words []string) ([]string, error) {
	if len(words) == 0 {
		return nil, nil // This is the flag --sentinel.
	}
	name, values := strings.ToLower(words[0]), words[1:]
	switch {
	case name == "monitor" && len(values) == 4:
		s.Inherited.Masters = append(s.Inherited.Masters, values[0])
		return []string{"quorum", values[3]}, nil
	case name == "monitor":
		return nil, fmt.Errorf("sentinel monitor takes a name, a host, a port and a quorum, but has %d values", len(values))
	case name == "known-sentinel" && (len(values) < 3 || !isPort(values[2])):
		return nil, fmt.Errorf("sentinel %s takes a name, a host and a port", name)
	case name == "known-sentinel":
		if peer := net.JoinHostPort(values[1], values[2]); !slices.Contains(s.Inherited.Peers, peer) {
			s.Inherited.Peers = append(s.Inherited.Peers, peer)
		}
	case slices.Contains(sentinelState, name):
		s.Inherited.Rewritten = s.Inherited.Rewritten || name == "current-epoch"
		s.ignored["sentinel "+name] = ""
	case len(values) == 2:
		return []string{name, values[1]}, nil
	default:
		return append([]string{name}, values...), nil
	}
	return nil, nil
}

// passOver reports whether a name is that of a node's setting. A Redis Sentinel takes
// those, and writes some into its file.
func (s *Sentinel) passOver(name string) bool {
	ofNode := new(Node).table().find(name)
	if ofNode != nil {
		s.ignored[ofNode.name] = ""
	}
	return ofNode != nil
}
