package holdfasttest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/config"
)

// defaults come before the user's settings. A second of silence makes a failover quick, and
// is still more than a busy machine keeps a healthy node waiting.
var defaults = []string{`save ""`, "appendonly no", "down-after-milliseconds 1000"}

// Nobody asks for this port and directory, so even "port 6379" shows as a change.
const unaskedPort, unaskedDir = 1, "/dev/null"

var unasked = []string{fmt.Sprint("port ", unaskedPort), "dir " + unaskedDir}

// A placement says what a node is part of.
type placement struct {
	// sentinel is an address, or empty for a standalone node.
	sentinel string
	cluster  bool
}

var standalone placement

// nodeSettings reads the user's lines. The caller adds the port and the directory.
func nodeSettings(as placement, lines []string) (*config.Node, error) {
	own := slices.Concat(defaults, unasked)
	if as != standalone {
		own = append(own, "sentinels "+as.sentinel)
	}
	if as.cluster {
		own = append(own, "cluster-enabled yes")
	}
	given, err := config.Parse[config.Node](append(own, lines...))
	if err != nil {
		return nil, err
	}
	return given, firstBroken(append(commonRules(&given.Common, as != standalone),
		rule{"cluster-port", given.ClusterPort != 0, chosen},
		rule{"cluster-announce-bus-port", given.AnnounceBusPort != 0, chosen},
		rule{"sentinels", strings.Join(given.Sentinels, ",") != as.sentinel, "use Shard or Cluster"},
		rule{"cluster-enabled", given.ClusterEnabled != as.cluster, "Cluster sets it, and Shard does not"},
		rule{"memory-ceiling", given.MemoryCeiling != 0, ownProcess + "; use maxmemory"},
	))
}

// A rule is broken by a setting that cannot work in a test.
type rule struct {
	setting string
	broken  bool
	reason  string
}

const (
	chosen     = "holdfasttest chooses it"
	ownProcess = "the server shares the test's process"
)

func commonRules(given *config.Common, inGroup bool) []rule {
	const shared = "it is for Node alone, not for a group"
	return []rule{
		{"port", given.Port != unaskedPort, chosen},
		{"bind", !slices.Equal(given.Bind, []string{"127.0.0.1"}), chosen},
		{"dir", given.Dir != unaskedDir, chosen},
		{"announce-ip", given.AnnounceIP != "", chosen},
		{"announce-port", given.AnnouncePort != 0, chosen},
		{"logfile", given.LogFile != "", "the log is shown when the test fails"},
		{"unixsocket", inGroup && given.UnixSocket.Path != "", shared},
		{"daemonize", given.Process.Daemonize, ownProcess},
		{"pidfile", given.Process.PIDFile != "", ownProcess},
		{"supervised", given.Process.Supervised != "no", ownProcess},
		{"metrics-port", inGroup && given.MetricsPort != 0, shared},
		{"TLS", inGroup && given.TLS.InUse(), shared},
		{"cluster-secret", inGroup && given.ClusterSecret+given.ClusterSecretFile != "", "a group on loopback needs none"},
	}
}

func firstBroken(rules []rule) error {
	for _, r := range rules {
		if r.broken {
			return fmt.Errorf("%s cannot be set: %s", r.setting, r.reason)
		}
	}
	return nil
}
