package sentinel

import (
	"maps"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// linkMemory is how long a link is remembered after its last call.
const linkMemory = 10 * time.Minute

// A link is how this sentinel's probes of one process have gone. Clients are shown it, and no decision rests on it.
type link struct {
	pending  int
	calledAt time.Time
	// unansweredSince is the time of the first call since the last answer, or zero.
	unansweredSince time.Time
	role            message.Role
	roleSince       time.Time
	// masterLostAt is when a replica first reported no link to its master, or zero while it has one.
	masterLostAt time.Time
}

// links holds a link for the id of each node and sentinel that is probed. The zero value is empty.
type links struct {
	mu   sync.Mutex // guards byID; a leaf
	byID map[string]link
}

func (ls *links) get(id string) link {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.byID[id]
}

func (ls *links) update(id string, change func(l *link, now time.Time)) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	now := time.Now()
	l, known := ls.byID[id]
	if ls.byID == nil {
		ls.byID = map[string]link{}
	} else if !known {
		maps.DeleteFunc(ls.byID, func(_ string, l link) bool { return l.pending == 0 && now.Sub(l.calledAt) > linkMemory })
	}
	change(&l, now)
	ls.byID[id] = l
}

func (ls *links) called(id string) {
	ls.update(id, func(l *link, now time.Time) {
		l.pending++
		if l.calledAt = now; l.unansweredSince.IsZero() {
			l.unansweredSince = now
		}
	})
}

// ended follows called. report is a node's answer.
func (ls *links) ended(id string, answered bool, report *message.Report) {
	ls.update(id, func(l *link, now time.Time) {
		if l.pending--; answered {
			l.unansweredSince = time.Time{}
		}
		if report == nil {
			return
		}
		if report.Role != l.role {
			l.role, l.roleSince = report.Role, now
		}
		if report.LinkUp || report.Role == message.RoleMaster {
			l.masterLostAt = time.Time{}
		} else if l.masterLostAt.IsZero() {
			l.masterLostAt = now
		}
	})
}

// millisSince returns 0 for the zero time.
func millisSince(moment time.Time) int64 {
	if moment.IsZero() {
		return 0
	}
	return time.Since(moment).Milliseconds()
}
