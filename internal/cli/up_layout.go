package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

const (
	upSentinels  = 3
	maxUpNodes   = 100
	layoutFormat = 1
)

// A layout is the shape of a local cluster. It is kept in the directory, because
// the sentinels there cannot move.
type layout struct {
	Format   int  `json:"format"`
	Port     int  `json:"port"`
	Shards   int  `json:"shards"`
	Replicas int  `json:"replicas"`
	Secure   bool `json:"secure,omitempty"`
	// SingleShard says that the nodes are no cluster. Shards is then 1.
	SingleShard bool `json:"single_shard,omitempty"`
	// metricsPort is 0 or the first of the processes' metrics ports. It may differ from run to run.
	metricsPort int
	// proxyPort is 0 unless it was asked for. It may differ too.
	proxyPort int
}

func (l layout) nodes() int { return l.Shards * (l.Replicas + 1) }

// members counts the nodes and the sentinels.
func (l layout) members() int { return l.nodes() + upSentinels }

func (l layout) kind() string {
	if l.SingleShard {
		return "shard"
	}
	return "cluster"
}

// memoryShares returns each node's part of the machine's memory, and the proxy's. An rlimit is each process's own.
func (l layout) memoryShares(bytes int64) (node, proxy int64) {
	const eachOtherBytes = 32 << 20 // for each sentinel, and for this process
	proxy = max(bytes/16, eachOtherBytes)
	return max(bytes-(upSentinels+1)*eachOtherBytes-proxy, bytes/2) / int64(l.nodes()), proxy
}

// metricsPortOf puts the sentinels first, so that metricsPort has the status page.
func (l layout) metricsPortOf(process int) int {
	return l.metricsPort + (process+upSentinels)%l.members()
}

func (l layout) sentinels() string {
	var addrs []string
	for i := range upSentinels {
		addrs = append(addrs, fmt.Sprint("127.0.0.1:", l.Port+l.nodes()+i))
	}
	return strings.Join(addrs, ",")
}

func (l layout) check() error {
	if l.SingleShard && l.Shards != 1 {
		return usagef("--single-shard cannot have --shards %d: leave out one of them", l.Shards)
	}
	if l.Shards < 1 || l.Replicas < 0 || max(l.Shards, l.Replicas) > maxUpNodes || l.nodes() > maxUpNodes {
		return usagef("--shards must be 1 or more and --replicas 0 or more, for at most %d nodes in all", maxUpNodes)
	}
	if highest := 65536 - topology.BusOffset - l.nodes() - upSentinels; l.Port < 1 || l.Port > highest {
		return usagef("--port must be from 1 to %d, because each process also uses its port + %d", highest, topology.BusOffset)
	}
	count := l.members()
	overlaps := func(first int) bool { return l.metricsPort < first+count && first < l.metricsPort+count }
	if l.metricsPort != 0 && (l.metricsPort < 0 || l.metricsPort > 65536-count || overlaps(l.Port) || overlaps(l.Port+topology.BusOffset)) {
		return usagef("--metrics-port must be the first of %d ports, apart from those at %d and %d", count, l.Port, l.Port+topology.BusOffset)
	}
	if l.proxyPort < 0 || l.proxyPort > 65535 || l.isMembers(l.proxyPort) {
		return usagef("--proxy-port must be a port that no node or sentinel has, such as %d", l.Port+count)
	}
	return nil
}

// matches compares the layout with that of an earlier cluster in the directory.
func (l layout) matches(dir string) error {
	data, err := os.ReadFile(filepath.Join(dir, "layout.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	earlier := layout{metricsPort: l.metricsPort, proxyPort: l.proxyPort}
	if err == nil {
		err = json.Unmarshal(data, &earlier)
	}
	if err != nil {
		return fmt.Errorf("reading layout.json in %s: %w", dir, err)
	}
	if earlier != l {
		shards := fmt.Sprint("--shards ", earlier.Shards)
		if earlier.SingleShard {
			shards = "--single-shard"
		}
		return fmt.Errorf("%s holds a %s made with --port %d %s --replicas %d --secure=%t\nGive the same again, or another --dir",
			dir, earlier.kind(), earlier.Port, shards, earlier.Replicas, earlier.Secure)
	}
	return nil
}

func (l layout) save(dir string) error {
	data, err := json.Marshal(l)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(dir, "layout.json"), data, 0o644)
}
