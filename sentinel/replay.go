package sentinel

import (
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// A replay is a sentinel's pass, after a start, through the Raft log on its disk. Only
// its end is shown, or clients would be told of every earlier master again.
type replay struct {
	logs raft.LogStore
	// last is the index of the last command that was on the disk, or 0.
	last uint64
	raft atomic.Pointer[raft.Raft]
}

// find comes before Raft starts. Raft itself reports a log that cannot be read.
func (r *replay) find(logs raft.LogStore) {
	r.logs = logs
	first, _ := logs.FirstIndex()
	for index, _ := logs.LastIndex(); index >= max(first, 1) && r.last == 0; index-- {
		if r.isCommand(index) {
			r.last = index
		}
	}
}

func (r *replay) isCommand(index uint64) bool {
	var entry raft.Log
	return r.logs.GetLog(index, &entry) == nil && entry.Type == raft.LogCommand
}

// goesOnAfter reports whether a later command of the replay is sure to be applied. A
// leader may have overwritten the end of the log, so it looks again.
func (r *replay) goesOnAfter(index uint64) bool {
	running := r.raft.Load()
	return index < r.last && running != nil && running.CommitIndex() >= r.last && r.isCommand(r.last)
}
