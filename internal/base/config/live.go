package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Live holds the settings of a running process.
type Live[T Role] struct {
	current atomic.Pointer[T]

	// mu orders changes and rewrites, and guards hooks. Hooks run under it.
	mu    sync.Mutex
	hooks []func(old, next *T) error

	// draftMu guards draft, and comes after mu. No hook runs under it.
	draftMu sync.Mutex
	draft   draft[T]
}

// A Pair is a setting's name and its value as text.
type Pair struct {
	Name, Value string
}

// NewLive starts with the given settings, which the caller must not change again.
func NewLive[T Role](settings *T) *Live[T] {
	l := new(Live[T])
	l.current.Store(settings)
	return l
}

// Get returns the present settings, which never change. It takes no lock.
func (l *Live[T]) Get() *T { return l.current.Load() }

// OnChange adds a hook that runs before each change takes effect. If a hook
// fails, the change is refused, and the hooks that had accepted it run again
// with old and next swapped. A hook must not change settings.
func (l *Live[T]) OnChange(hook func(old, next *T) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hooks = append(l.hooks, hook)
}

// Set changes all the given settings or none, as CONFIG SET does. Its error is
// Redis's text, without the "ERR ". allowProtected admits settings that name files.
func (l *Live[T]) Set(pairs []Pair, allowProtected bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	next, err := l.changed(pairs, allowProtected)
	if err != nil || len(pairs) == 0 {
		return err
	}
	if err := l.publish(next); err != nil {
		return setFailed(pairs[0].Name, err.Error())
	}
	return nil
}

// changed returns a copy of the present settings with some values set.
func (l *Live[T]) changed(pairs []Pair, allowProtected bool) (*T, error) {
	l.draftMu.Lock()
	defer l.draftMu.Unlock()
	l.draft.copy(l.Get())
	l.draft.source = nil
	var seen []*setting
	for _, pair := range pairs {
		s := l.draft.named(pair.Name)
		switch {
		case s == nil || s.value.parse == nil:
			return nil, fmt.Errorf("Unknown option or number of arguments for CONFIG SET - '%s'", pair.Name)
		case s.access == atStart:
			return nil, setFailed(pair.Name, "can't set immutable config")
		case s.access == protected && !allowProtected:
			return nil, setFailed(pair.Name, "can't set protected config")
		case slices.Contains(seen, s):
			return nil, setFailed(pair.Name, "duplicate parameter")
		}
		seen = append(seen, s)
	}
	for i, s := range seen {
		if err := s.value.parse(pairs[i].Value); err != nil {
			return nil, setFailed(pairs[i].Name, err.Error())
		}
	}
	return clone(&l.draft.settings), nil
}

func setFailed(name, cause string) error {
	return fmt.Errorf("CONFIG SET failed (possibly related to argument '%s') - %s", name, cause)
}

// Update makes a change that comes from the process itself, such as the master
// that REPLICAOF names. change may replace a slice, but not write to one.
func (l *Live[T]) Update(change func(next *T)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	next := clone(l.Get())
	change(next)
	return l.publish(next)
}

func (l *Live[T]) publish(next *T) error {
	old := l.Get()
	for i, hook := range l.hooks {
		if err := hook(old, next); err != nil {
			for _, undo := range slices.Backward(l.hooks[:i]) {
				_ = undo(next, old) // the first error is the one to report
			}
			return err
		}
	}
	l.current.Store(next)
	return nil
}

// Lookup returns the settings whose names or aliases match any of the glob
// patterns, as CONFIG GET does.
func (l *Live[T]) Lookup(patterns ...string) []Pair { return l.lookup(patterns, "") }

// LookupForPeer is Lookup for a caller that has proved the cluster secret, and so may see it.
func (l *Live[T]) LookupForPeer(patterns ...string) []Pair {
	return l.lookup(patterns, "cluster-secret")
}

func (l *Live[T]) lookup(patterns []string, revealed string) []Pair {
	l.draftMu.Lock()
	defer l.draftMu.Unlock()
	l.draft.copy(l.Get())
	var pairs []Pair
	for _, place := range l.draft.matching(patterns) {
		if name := &l.draft.names[place]; name.row.value.format != nil && (name.row.secrecy != neverShown || name.row.name == revealed) {
			pairs = append(pairs, Pair{name.text, name.row.value.format()})
		}
	}
	return pairs
}

// CanonicalName returns the main name of a setting, given any of its names. It
// returns an unknown name as it is.
func CanonicalName[T Role](name string) string {
	if s := roleOf(Default[T]()).table().find(name); s != nil {
		return s.name
	}
	return name
}

// SetGroupWide takes as many as it can of the values that a node's group has given. One
// may also be commit-mode, which one node cannot change by itself.
func SetGroupWide(l *Live[Node], pairs ...Pair) error {
	// A certificate and its key, for one, can only change together.
	ofTLS := slices.DeleteFunc(slices.Clone(pairs), func(pair Pair) bool { return !strings.HasPrefix(pair.Name, "tls-") })
	err := l.Set(ofTLS, false)
	for _, pair := range pairs {
		if !slices.Contains(ofTLS, pair) {
			err = errors.Join(err, setOneGroupWide(l, pair))
		}
	}
	return err
}

func setOneGroupWide(l *Live[Node], pair Pair) error {
	if pair.Name != "commit-mode" {
		return l.Set([]Pair{pair}, false)
	}
	if pair.Value != "sync" && pair.Value != "async" {
		return setFailed(pair.Name, "argument must be sync or async")
	}
	return l.Update(func(next *Node) { next.CommitMode = pair.Value })
}
