package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/slots"
)

// A Server is a Redis or Valkey with the slots whose keys it has.
type Server struct {
	Addr, RunID string
	Slots       slots.Set
	Keys        int64
	// MemoryBytes is what it says that it uses.
	MemoryBytes int64
	// LastDB is the highest database that has keys.
	LastDB int
}

// A Source is a live server, or the masters of a live cluster.
type Source struct {
	Servers []Server
	addr    string
	login   Login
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
	owned := map[string]slots.Set{addr: allSlots()}
	if info["cluster_enabled"] == "1" {
		if owned, err = login.masters(ctx, addr); err != nil {
			return nil, err
		}
	}
	source := &Source{addr: addr, login: login}
	for _, addr := range slices.Sorted(maps.Keys(owned)) {
		if info, err = login.info(ctx, addr); err != nil {
			return nil, err
		}
		server := Server{Addr: addr, RunID: info["run_id"], Slots: owned[addr]}
		server.MemoryBytes, _ = strconv.ParseInt(info["used_memory"], 10, 64)
		if info["role"] != "master" {
			if _, err := login.head(ctx, addr); err != nil {
				return nil, fmt.Errorf("%w\nImport from the master, or from a replica that follows it", err)
			}
		}
		for name, value := range info {
			var db int
			var keys int64
			if _, err := fmt.Sscanf(name+":"+value, "db%d:keys=%d", &db, &keys); err == nil {
				server.Keys, server.LastDB = server.Keys+keys, max(server.LastDB, db)
			}
		}
		source.Servers = append(source.Servers, server)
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
			return nil, errors.New("the source is moving a slot between its shards\nFinish that first, with: redis-cli --cluster fix")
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

// Fits returns why the source's data cannot go into a group, or nil.
func (s *Source) Fits(into Group) error {
	for _, server := range s.Servers {
		for _, node := range into.Nodes {
			if string(node.Run) == server.RunID {
				return fmt.Errorf("%s is a node of group %q itself", server.Addr, into.Name)
			}
		}
		if err := into.CheckDB(server.LastDB); err != nil {
			return err
		}
	}
	return nil
}

// unchanged returns an error unless the same processes still have the same slots.
func (s *Source) unchanged(ctx context.Context) error {
	now, err := Discover(ctx, s.addr, s.login)
	if err == nil && !slices.EqualFunc(s.Servers, now.Servers, func(a, b Server) bool { return a.RunID == b.RunID && a.Slots == b.Slots }) {
		err = errors.New("the source's masters or their slots have changed")
	}
	return err
}

// Libraries returns the sources of the function libraries that the servers have now.
func (s *Source) Libraries(ctx context.Context) (all [][]byte, err error) {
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
