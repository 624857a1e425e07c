package importer

import (
	"context"
	"fmt"
	"net"
	"strconv"
)

// maxChain bounds the replicas of replicas between a source and its master.
const maxChain = 16

// A head is the end of a log, at the master that writes it.
type head struct {
	addr, id string
	offset   int64
}

// head asks the server or, if that is a replica, its master: a replica cannot tell what it lacks.
func (l Login) head(ctx context.Context, source string) (head, error) {
	addr := source
	for range maxChain {
		info, err := l.info(ctx, addr)
		switch {
		case err != nil && addr == source:
			return head{}, err
		case err != nil:
			return head{}, fmt.Errorf("%s is a replica, and only its master %s can tell whether it has every write: %w", source, addr, err)
		case info["role"] == "master":
			offset, err := strconv.ParseInt(info["master_repl_offset"], 10, 64)
			return head{addr: addr, id: info["master_replid"], offset: offset}, err
		}
		master := net.JoinHostPort(info["master_host"], info["master_port"])
		if info["master_link_status"] != "up" {
			return head{}, broken{fmt.Errorf("%s is a replica whose link to %s is down, so it may lack writes", addr, master)}
		}
		addr = master
	}
	return head{}, fmt.Errorf("%s is a replica with no master within %d links", source, maxChain)
}
