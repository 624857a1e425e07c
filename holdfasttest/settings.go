package holdfasttest

import (
	"fmt"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/config"
)

// defaults come before the user's settings. A second of silence makes a failover quick, and
// is still more than a busy machine keeps a healthy node waiting.
var defaults = []string{`save ""`, "appendonly no", "down-after-milliseconds 1000"}

// A placement says what a node is part of.
type placement struct {
	// sentinel is an address, or empty for a standalone node.
	sentinel string
	cluster  bool
}

var standalone placement

// nodeSettings reads the user's lines. The caller adds the port and the directory.
func nodeSettings(as placement, lines []string) (*config.Node, error) {
	// Nobody asks for this port and directory, so even "port 6379" shows as a change.
	own := append(slices.Clone(defaults), "port 1", "dir /dev/null")
	if as != standalone {
		own = append(own, "sentinels "+as.sentinel)
	}
	if as.cluster {
		own = append(own, "cluster-enabled yes")
	}
	usual, err := config.Parse[config.Node](own)
	if err != nil {
		return nil, err
	}
	given, err := config.Parse[config.Node](append(own, lines...))
	if err != nil {
		return nil, err
	}
	const chosen, shared = "holdfasttest chooses it", "it is for Node alone, not for a group"
	const ownProcess = "the node shares the test's process"
	inGroup := as != standalone
	for _, rule := range []struct {
		setting string
		broken  bool
		reason  string
	}{
		{"port", given.Port != usual.Port, chosen},
		{"bind", !slices.Equal(given.Bind, usual.Bind), chosen},
		{"dir", given.Dir != usual.Dir, chosen},
		{"announce-ip", given.AnnounceIP != "", chosen},
		{"announce-port", given.AnnouncePort != 0, chosen},
		{"cluster-port", given.ClusterPort != 0, chosen},
		{"cluster-announce-bus-port", given.AnnounceBusPort != 0, chosen},
		{"logfile", given.LogFile != "", "the log is shown when the test fails"},
		{"unixsocket", inGroup && given.UnixSocket.Path != "", shared},
		{"daemonize", given.Process.Daemonize, ownProcess},
		{"pidfile", given.Process.PIDFile != "", ownProcess},
		{"supervised", given.Process.Supervised != usual.Process.Supervised, ownProcess},
		{"sentinels", !slices.Equal(given.Sentinels, usual.Sentinels), "use Shard or Cluster"},
		{"cluster-enabled", given.ClusterEnabled != as.cluster, "Cluster sets it, and Shard does not"},
		{"memory-ceiling", given.MemoryCeiling != 0, ownProcess + "; use maxmemory"},
		{"metrics-port", inGroup && given.MetricsPort != 0, shared},
		{"TLS", inGroup && given.TLS.InUse(), shared},
		{"cluster-secret", inGroup && given.ClusterSecret+given.ClusterSecretFile != "", "a group on loopback needs none"},
	} {
		if rule.broken {
			return nil, fmt.Errorf("%s cannot be set: %s", rule.setting, rule.reason)
		}
	}
	return given, nil
}
