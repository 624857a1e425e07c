package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"syscall"

	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/slots"
)

// A Server is a Redis or Valkey with the slots whose keys it has.
type Server struct {
	Addr  string
	Slots slots.Set
	Keys  int64
	// info is from when it was discovered.
	info info
}

// own drops the names that are not in the server's slots, such as those of a move that was given up.
func (s *Server) own(names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !s.Slots.Has(slots.Of([]byte(name))) })
}

// A Source is a live server, or the masters of a live cluster.
type Source struct {
	Servers []Server
	login   Login
	cluster bool
	// nodes has the addresses of a cluster's masters.
	nodes []string
}

// Discover looks at the server at addr and, if it is of a cluster, at all masters of that.
func Discover(ctx context.Context, addr string, login Login) (*Source, error) {
	info, err := login.info(ctx, addr)
	if login.TLS == nil && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)) {
		return nil, fmt.Errorf("%w\nIf it speaks TLS, add --from-tls", err)
	}
	if err != nil {
		return nil, err
	}
	if cmp.Or(info["redis_mode"], info["server_mode"]) == "sentinel" {
		return nil, fmt.Errorf("%s is a sentinel\nName the master that it watches", addr)
	}
	owned := map[string]slots.Set{addr: transfer.Everything().Slots}
	if info["cluster_enabled"] == "1" {
		if owned, err = login.masters(ctx, addr); err != nil {
			return nil, err
		}
	}
	source := &Source{login: login, cluster: info["cluster_enabled"] == "1"}
	if source.cluster {
		source.nodes = slices.Sorted(maps.Keys(owned))
	}
	for _, addr := range slices.Sorted(maps.Keys(owned)) {
		if info, err = login.info(ctx, addr); err != nil {
			return nil, err
		}
		if info["role"] != "master" {
			if _, err := login.head(ctx, addr); err != nil {
				return nil, fmt.Errorf("%w\nImport from the master, or from a replica that follows it", err)
			}
		}
		source.Servers = append(source.Servers, Server{Addr: addr, Slots: owned[addr], Keys: info.keys(), info: info})
	}
	return source, nil
}

// masters returns the slots of each master of a cluster that is whole and at rest.
func (l Login) masters(ctx context.Context, seed string) (map[string]slots.Set, error) {
	reply, err := l.ask(ctx, seed, "CLUSTER", "NODES")
	if err != nil {
		return nil, err
	}
	owned, err := parseMasters(reply.Text, seed)
	for addr := range owned {
		if err != nil {
			break
		}
		// Only a master itself tells of its open slots.
		if reply, err = l.ask(ctx, addr, "CLUSTER", "NODES"); err == nil {
			_, err = parseMasters(reply.Text, addr)
		}
	}
	return owned, err
}

// parseMasters reads the reply to CLUSTER NODES of the node at self.
func parseMasters(nodes, self string) (map[string]slots.Set, error) {
	const firstSlotField = 8
	owned, total := map[string]slots.Set{}, 0
	var all slots.Set
	for line := range strings.Lines(nodes) {
		fields := strings.Fields(line)
		if len(fields) <= firstSlotField {
			continue
		}
		ranges := strings.Join(fields[firstSlotField:], " ")
		if strings.Contains(ranges, "[") {
			return nil, fmt.Errorf("%w\nFinish that first, with: redis-cli --cluster fix", errSlotsMove)
		}
		var set slots.Set
		addr, _, _ := strings.Cut(fields[1], "@")
		colon := strings.LastIndexByte(addr, ':')
		if set.UnmarshalText([]byte(ranges)) != nil || colon < 0 {
			return nil, fmt.Errorf("%s describes a node as %.200q", self, line)
		}
		if addr = net.JoinHostPort(addr[:colon], addr[colon+1:]); strings.Contains(fields[2], "myself") {
			addr = self
		}
		owned[addr], all, total = owned[addr].Union(set), all.Union(set), total+set.Len()
	}
	if total != slots.Count || all.Len() != slots.Count {
		return nil, errors.New("the source's masters do not have each slot once\nRepair it first, with: redis-cli --cluster fix")
	}
	return owned, nil
}

// Keys counts the keys that the servers had when they were discovered.
func (s *Source) Keys() (keys int64) {
	for _, server := range s.Servers {
		keys += server.Keys
	}
	return keys
}

// CheckApart returns an error if the source is the group itself.
func (s *Source) CheckApart(from transfer.Group) error {
	for _, server := range s.Servers {
		for _, node := range from.Nodes {
			if string(node.Run) == server.info["run_id"] {
				return fmt.Errorf("%s is a node of group %q itself", server.Addr, from.Name)
			}
		}
	}
	return nil
}

// FitsDatabases returns an error unless a group has all databases in which the source has keys.
func (s *Source) FitsDatabases(into transfer.Group) error {
	last := 0
	for _, server := range s.Servers {
		last = slices.Max(append(server.info.databases(), last))
	}
	return into.CheckDB(last)
}

// libraries returns the sources of the function libraries that the servers have now.
func (s *Source) libraries(ctx context.Context) (all [][]byte, err error) {
	for _, server := range s.Servers {
		reply, err := s.login.ask(ctx, server.Addr, "FUNCTION", "DUMP")
		if strings.HasPrefix(reply.Text, "ERR unknown command") {
			continue // It is older than functions.
		}
		var sources [][]byte
		if err == nil {
			sources, err = rdb.RestoreFunctions([]byte(reply.Text))
		}
		if err != nil {
			return nil, err
		}
		all = append(all, sources...)
	}
	return all, nil
}
