package acl

import (
	"bytes"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/glob"
)

// A Request is a command as ACL sees it.
type Request struct {
	// Command is an index into the catalog.
	Command int
	Args    [][]byte
	// Public says that everybody may run the command, as with AUTH.
	Public    bool
	Keys      []KeyUse
	Databases []DatabaseUse
	// Args[FirstChannel:EndChannel] are channels, or if Patterns is set patterns of them.
	FirstChannel, EndChannel int
	Patterns                 bool
}

// A KeyUse is an argument that is a key, and what the command needs of it.
type KeyUse struct {
	Index int
	Needs Permission
}

// A Reason is why something was denied. The zero Reason is that it was not.
type Reason uint8

// The reasons. Among the first four, a later one got further through the checks.
const (
	DeniedDatabase Reason = iota + 1
	DeniedCommand
	DeniedKey
	DeniedChannel
	DeniedAuth
)

func (r Reason) String() string {
	return [...]string{"", "database", "command", "key", "channel", "auth"}[r]
}

// Check returns why the rules deny a request, and for a database, key or channel which argument that is.
func (r *Rules) Check(request *Request) (reason Reason, index int) {
	for i := range r.Selectors {
		denied, at := r.Selectors[i].check(request)
		if denied == 0 {
			return 0, 0
		}
		if denied > reason || denied == reason && at > index {
			reason, index = denied, at
		}
	}
	return reason, index
}

// ReadsAllKeys reports whether a selector allows the request and may read every key.
func (r *Rules) ReadsAllKeys(request *Request) bool {
	return slices.ContainsFunc(r.Selectors, func(s Selector) bool {
		reason, _ := s.check(request)
		return reason == 0 && (s.allKeys || slices.ContainsFunc(s.keys, func(k keyPattern) bool {
			return k.pattern == "*" && k.permission&MayRead != 0
		}))
	})
}

// MaySubscribe reports whether any selector allows a channel or a pattern.
func (r *Rules) MaySubscribe(name []byte, isPattern bool) bool {
	return slices.ContainsFunc(r.Selectors, func(s Selector) bool { return s.allowsChannel(name, isPattern) })
}

func (s *Selector) check(request *Request) (Reason, int) {
	for _, use := range request.Databases {
		if !s.allowsDatabase(use.DB) {
			return DeniedDatabase, use.Index
		}
	}
	if !request.Public && !s.allowed[request.Command] && !s.allowsFirstArg(request) {
		return DeniedCommand, 0
	}
	for _, key := range request.Keys {
		if !s.allowsKey(request.Args[key.Index], key.Needs) {
			return DeniedKey, key.Index
		}
	}
	for i := request.FirstChannel; i < request.EndChannel; i++ {
		if !s.allowsChannel(request.Args[i], request.Patterns) {
			return DeniedChannel, i
		}
	}
	return 0, 0
}

func (s *Selector) allowsFirstArg(request *Request) bool {
	return len(request.Args) > 1 && slices.ContainsFunc(s.firstArgs[request.Command], func(arg string) bool {
		return bytes.EqualFold([]byte(arg), request.Args[1])
	})
}

func (s *Selector) allowsKey(name []byte, needs Permission) bool {
	return s.allKeys || slices.ContainsFunc(s.keys, func(k keyPattern) bool {
		return k.permission&needs == needs && glob.Match([]byte(k.pattern), name, false)
	})
}

// allowsChannel allows a pattern only if a rule has exactly that pattern.
func (s *Selector) allowsChannel(name []byte, isPattern bool) bool {
	return s.allChannels || slices.ContainsFunc(s.channels, func(pattern string) bool {
		return pattern == string(name) && isPattern || !isPattern && glob.Match([]byte(pattern), name, false)
	})
}
