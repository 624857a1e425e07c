package replication

import (
	"errors"
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/writelog/psync"
)

var errOwnCommand = errors.New("the log has a command that only Holdfast knows, so this replica needs a full sync")

// isForeign reports whether the replica is Redis, Valkey or one of their tools.
func (r Request) isForeign() bool {
	return !slices.ContainsFunc(r.Capabilities, func(capability string) bool { return strings.HasPrefix(capability, psync.OwnCapability) })
}

// RestartForeignReplicas comes before a command that Redis and Valkey lack joins the log. They
// would skip it, with the rest of its transaction, and go on in silence. No write runs meanwhile.
func (r *Replicator) RestartForeignReplicas() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.foreignFrom = r.log.End() + 1
	for _, f := range r.feeds {
		if f.request.isForeign() && f.reader != nil && !f.request.SnapshotOnly {
			f.stop(errOwnCommand)
			f.reader.Close()
		}
	}
}
