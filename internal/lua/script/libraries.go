package script

import (
	"maps"
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

const (
	maxLibraries    = 10_000
	maxLibraryBytes = 64 << 20
)

// Libraries is a set of libraries that never changes. Its zero value is empty.
type Libraries struct {
	byName map[string]*Library
	// functions is keyed by name in lower case.
	functions map[string]*Program
}

// Libraries returns the present libraries.
func (e *Engine) Libraries() *Libraries {
	if libraries := e.libraries.Load(); libraries != nil {
		return libraries
	}
	return new(Libraries)
}

// SetLibraries replaces all libraries. The caller holds all stripes.
func (e *Engine) SetLibraries(libraries *Libraries) {
	if e.libraries.Store(libraries); len(libraries.byName) == 0 {
		e.functionJSON.Reset()
	}
}

// Function returns the function with a name in any letter case, or nil.
func (l *Libraries) Function(name []byte) *Program {
	var room [64]byte
	lower := append(room[:0], name...)
	for i, letter := range lower {
		if letter-'A' < 26 {
			lower[i] += 'a' - 'A'
		}
	}
	return l.functions[string(lower)]
}

// All returns the libraries, by name.
func (l *Libraries) All() []*Library {
	return slices.SortedFunc(maps.Values(l.byName), func(a, b *Library) int { return strings.Compare(a.Name, b.Name) })
}

// Sources returns the source of each library.
func (l *Libraries) Sources() (sources [][]byte) {
	for _, library := range l.All() {
		sources = append(sources, []byte(library.Source))
	}
	return sources
}

func (l *Libraries) clone() *Libraries {
	next := &Libraries{byName: map[string]*Library{}, functions: map[string]*Program{}}
	maps.Copy(next.byName, l.byName)
	maps.Copy(next.functions, l.functions)
	return next
}

func (l *Libraries) remove(name string) {
	if library := l.byName[name]; library != nil {
		for _, f := range library.Functions {
			delete(l.functions, strings.ToLower(f.Name))
		}
		delete(l.byName, name)
	}
}

// Without returns the set less one library.
func (l *Libraries) Without(name string) (*Libraries, error) {
	if l.byName[name] == nil {
		return nil, resp.Error("ERR Library not found")
	}
	next := l.clone()
	next.remove(name)
	return next, nil
}

// LoadOptions says how libraries are added.
type LoadOptions struct {
	// Replace lets a library take the place of one with its name.
	Replace bool
	// Restores is for FUNCTION RESTORE, which has its own wording, and takes code that was stored.
	Restores bool
	// Patient lifts the bounds on time and size, for libraries that another node has accepted.
	Patient bool
	// Workplace, if set, bounds the memory.
	Workplace Workplace
	// Log, if set, takes what a library logs as it loads.
	Log func(level int, message string)
}

// Candidates are libraries that have loaded, and that no set has yet.
type Candidates struct {
	options   LoadOptions
	libraries []*Library
	// err is why the one after those has not. It is failed, if it got as far as a name.
	err    error
	failed *Library
}

// LoadLibraries does the slow part of adding libraries, which needs no lock.
func LoadLibraries(sources [][]byte, options LoadOptions) *Candidates {
	c, size := &Candidates{options: options}, 0
	for _, source := range sources {
		if size += len(source); (size > maxLibraryBytes || len(sources) > maxLibraries) && !options.Patient {
			c.err = errTooManyLibraries
			break
		}
		library, code, err := parseLibrary(string(source))
		if err == nil {
			err = library.load(code, options)
		}
		if err != nil {
			c.err, c.failed = err, library
			break
		}
		c.libraries = append(c.libraries, library)
	}
	return c
}

// Name returns that of the first library, after Add has taken them.
func (c *Candidates) Name() string { return c.libraries[0].Name }

// With is LoadLibraries and Add.
func (l *Libraries) With(sources [][]byte, options LoadOptions) (*Libraries, error) {
	return l.Add(LoadLibraries(sources, options))
}

// Add returns the set with more libraries, or the first reason why one does not fit.
func (l *Libraries) Add(c *Candidates) (*Libraries, error) {
	next, options := l.clone(), c.options
	var added []*Library
	for _, library := range append(c.libraries, c.failed) {
		if library == nil {
			break
		}
		if old := next.byName[library.Name]; old != nil && (!options.Replace || slices.Contains(added, old)) {
			if options.Restores {
				return nil, resp.Errorf("ERR Library %s already exists", library.Name)
			}
			return nil, resp.Errorf("ERR Library '%s' already exists", library.Name)
		}
		if next.remove(library.Name); len(next.byName) >= maxLibraries && !options.Patient {
			return nil, errTooManyLibraries
		}
		next.byName[library.Name], added = library, append(added, library)
	}
	if c.err != nil {
		return nil, c.err
	}
	for _, library := range added {
		for _, f := range library.Functions {
			// Within a library, names may differ only in their case. The last is then the one that runs.
			if other := next.functions[strings.ToLower(f.Name)]; other != nil && other.function.library != library {
				return nil, resp.Errorf("ERR Function %s already exists", f.Name)
			}
			next.functions[strings.ToLower(f.Name)] = f
		}
	}
	size := 0
	for _, library := range next.byName {
		size += len(library.Source)
	}
	if size > maxLibraryBytes && !options.Patient {
		return nil, errTooManyLibraries
	}
	return next, nil
}

var errTooManyLibraries = resp.Errorf("ERR Libraries are limited to %d, and to %d MB in all. FUNCTION DELETE makes room.",
	maxLibraries, maxLibraryBytes>>20)
