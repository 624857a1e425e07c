package script

import "fmt"

const (
	// maxStateBytes bounds what a library's functions keep from call to call.
	maxStateBytes = 64 << 20
	warningLevel  = 3
)

// settle ends a call, for a caller with the library's lock. It starts the library afresh
// if that keeps too much, as a restart or a failover would.
func (l *Library) settle(host Host) {
	m := l.machine
	reason := "has met an internal error"
	if !m.Broken {
		m.Settle()
		// The margin keeps a library near the limit from being collected after every call.
		suspect := m.Footprint() > maxStateBytes+maxStateBytes/8
		if suspect {
			m.Shrink()
		}
		if l.heapBytes.Store(int64(m.Footprint())); !suspect || m.Footprint() <= maxStateBytes {
			return
		}
		reason = fmt.Sprintf("kept more than %d MB between calls", maxStateBytes>>20)
	}
	fresh, code, err := parseLibrary(l.Source)
	if err == nil {
		err = fresh.load(code, LoadOptions{Patient: true})
	}
	// The code that registers functions sees nothing that changes, so it does the same again.
	if err != nil || len(fresh.Functions) != len(l.Functions) {
		host.Log(warningLevel, fmt.Sprintf("library %s %s, and cannot be loaded again: %v", l.Name, reason, err))
		return
	}
	l.machine = fresh.machine
	l.heapBytes.Store(fresh.heapBytes.Load())
	for i, f := range l.Functions {
		f.function.callback = fresh.Functions[i].function.callback
	}
	host.Log(warningLevel, fmt.Sprintf("library %s %s, so its variables were reset", l.Name, reason))
}
