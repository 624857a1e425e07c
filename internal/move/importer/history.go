package importer

import (
	"fmt"
	"strings"
	"time"
)

const (
	// maxLostBytes is more than a replica lacks of a healthy master's log when that dies.
	maxLostBytes = 1 << 20
	// A server with another log must have kept all but one part in lostShare of its keys.
	lostShare = 10
)

// A verdict says how a server's data stands to what has been copied.
type verdict struct {
	// continues says that its log has all that was copied. Otherwise, with no refusal, a fresh copy is in order, for a reason.
	continues bool
	reason    string
	refusal   error
}

// judge takes the note of the furthest bookmark, which has the log up to reach. It refuses a server
// that may have gone back in time, since the group may then hold the only copy of some writes.
func judge(n note, reach int64, addr string, server info, now time.Time) verdict {
	fork, keys := server.number("second_repl_offset")-1, server.keys()
	forked, keptKeys := server["master_replid2"] == n.ID && n.ID != "", keys > 0 && keys >= n.Keys-n.Keys/lostShare
	sameRun := server["run_id"] == n.RunID
	switch {
	case server["master_replid"] == n.ID && (n.ID != "" || sameRun) && server.number("master_repl_offset") >= reach, forked && fork >= reach:
		return verdict{continues: true}
	case server["master_replid"] == n.ID && server["role"] != "master":
		return verdict{refusal: broken{fmt.Errorf("%s is a replica that is behind the import", addr)}}
	case forked && addr != n.Addr && server.number("uptime_in_seconds")+1 >= now.Unix()-n.Seen && reach-fork <= maxLostBytes:
		return verdict{reason: fmt.Sprintf("its failover has lost the last %d bytes of the log", reach-fork)}
	case forked:
		return verdict{refusal: fmt.Errorf("%s has gone back: it lacks the last %d bytes of the log that was imported, "+
			"as after a restart from a snapshot\n%s", addr, reach-fork, adviseRecopy)}
	case sameRun && !n.Replica && server["role"] == "master" && strings.Trim(server["master_replid2"], "0") == "" && (keptKeys || n.Keys == 0):
		return verdict{reason: "it has dropped its log, having had no replica for a while"}
	case !sameRun && addr == n.Addr && server["role"] == "master" && server["aof_enabled"] == "1" && keptKeys:
		return verdict{reason: "it has restarted from its append-only file"}
	}
	return verdict{refusal: fmt.Errorf("%s has another history than the one that was imported from %s, and %d keys where that had %d. "+
		"It may have restarted empty, or from old files\n%s", addr, n.Addr, keys, n.Keys, adviseRecopy)}
}
