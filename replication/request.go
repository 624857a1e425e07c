package replication

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/writelog/psync"
)

// A Request is what a replica asked for with REPLCONF, and then PSYNC or SYNC.
type Request struct {
	// Host and Port are where it says that it listens. Host may be empty.
	Host string `json:"host,omitempty"`
	Port int    `json:"port"`
	// Capabilities holds the values of REPLCONF capa.
	Capabilities []string `json:"capabilities"`
	// ID and Offset are PSYNC's arguments: Offset is that of the next byte, from 1.
	ID     string `json:"id"`
	Offset int64  `json:"offset"`
	// Legacy is SYNC, and SnapshotOnly is REPLCONF rdb-only.
	Legacy       bool `json:"-"`
	SnapshotOnly bool `json:"-"`
	// Omits is what it does not want in a snapshot.
	Omits Omissions `json:"-"`
}

// Omissions are what REPLCONF can leave out of a snapshot.
type Omissions struct{ Keys, Functions, Compression bool }

// An Abridged writer asks DataSet.Save for a snapshot with omissions.
type Abridged struct {
	io.Writer
	Omits Omissions
}

func (r Request) can(capability string) bool { return slices.Contains(r.Capabilities, capability) }

// spoolBytes returns how much of the log the replica takes beside a snapshot.
func (r Request) spoolBytes() int64 {
	for _, capability := range r.Capabilities {
		if text, ok := strings.CutPrefix(capability, framesCapability); ok {
			limit, _ := strconv.ParseInt(text, 10, 64)
			return limit
		}
	}
	return 0
}

// request asks to continue from the end of this node's log, if that describes its data.
func (r *Replicator) request() Request {
	settings := r.settings()
	request := Request{
		Host: settings.AnnounceIP, Port: r.config.Port, ID: "?", Offset: -1,
		Capabilities: append(psync.Capabilities(), fmt.Sprint(framesCapability, settings.FullSyncBufferLimit())),
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// A replica without room cannot apply the log, even if that would free some.
	if stuck := r.link != nil && r.link.noRoom != nil; r.log.Enabled() && !stuck && !r.config.Data.Vacant() {
		request.ID, request.Offset = r.history.ID, int64(r.log.End())+1
	}
	return request
}
