package script

import (
	"errors"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/lua/lib"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

// loadTimeout is how long a library may take to register its functions.
const loadTimeout = 500 * time.Millisecond

var validName = regexp.MustCompile(`^\w+$`)

const nameRule = "names can only contain letters, numbers, or underscores(_) and must be at least one character long"

// A Library is functions that were loaded together.
type Library struct {
	Name, Source string
	Functions    []*Program

	// The functions share their library's local variables from call to call, so
	// there is one machine. mu guards it, and comes after the stripes.
	mu       sync.Mutex
	machine  *machine
	weighing schedule
}

type function struct {
	library  *Library
	callback *vm.Function
}

func (f *function) run(host Host, keys, args [][]byte, reply *resp.Writer) error {
	if !f.library.mu.TryLock() {
		host.Await(f.library.mu.Lock)
	}
	defer f.library.mu.Unlock()
	m, keyTable, argTable := f.library.machine, vm.NewTable(len(keys), 0), vm.NewTable(len(args), 0)
	defer f.library.limitState(host)
	// Each word is a copy of its own, so that one that is kept holds on to no other.
	for i, key := range keys {
		keyTable.RawSetInt(i+1, vm.String(key))
	}
	for i, arg := range args {
		argTable.RawSetInt(i+1, vm.String(arg))
	}
	m.host = host
	result, failure := m.state.Run(f.callback, keyTable, argTable)
	return m.finish(result, failure, reply)
}

func parseLibrary(source string) (library *Library, code string, err error) {
	if !strings.HasPrefix(source, "#!") {
		return nil, "", resp.Error("ERR Missing library metadata")
	}
	words, code, _ := cutShebang(source)
	if len(words) == 0 {
		return nil, "", resp.Error("ERR Invalid library metadata")
	}
	for _, word := range words[1:] {
		option, name, _ := strings.Cut(word, "=")
		if !strings.EqualFold(option, "name") || option == word {
			return nil, "", resp.Errorf("ERR Invalid metadata value given: %s", word)
		}
		if library != nil {
			return nil, "", resp.Error("ERR Invalid metadata value, name argument was given multiple times")
		}
		library = &Library{Name: name, Source: source}
	}
	switch {
	case library == nil:
		return nil, "", resp.Error("ERR Library name was not given")
	case !validName.MatchString(library.Name):
		return nil, "", resp.Error("ERR Library " + nameRule)
	case !strings.EqualFold(words[0], "#!lua"):
		return nil, "", resp.Errorf("ERR Engine '%s' not found", words[0][2:])
	}
	return library, code, nil
}

// load runs the library's code, which sees no globals but the means to register functions.
func (l *Library) load(code string, options LoadOptions) error {
	chunk, err := vm.Compile("@user_function", code)
	if err != nil {
		return resp.Errorf("ERR Error compiling function: %v", err)
	}
	m, r := newMachine(), &registrar{library: l, names: map[string]bool{}}
	api := vm.Library{"register_function": r.register, "log": func(t vm.Thread) int { return logFor(t, options.Log) }}.Table()
	lib.OpenStringMethods(m.state)
	m.state.MakeStrict(api)
	m.setAPI(api)
	if deadline := time.Now().Add(loadTimeout); !options.Patient {
		m.state.Interrupt = func() error {
			if time.Now().After(deadline) {
				return errors.New("FUNCTION LOAD timeout")
			}
			return nil
		}
	}
	_, failure := m.state.Run(m.state.Load(chunk))
	if r.closed = true; failure != nil {
		return resp.Errorf("ERR Error registering functions: %s", errorText(failure))
	}
	if len(l.Functions) == 0 {
		return resp.Error("ERR No functions registered")
	}
	for _, f := range l.Functions {
		if !validName.MatchString(f.Name) {
			return resp.Error("ERR Function " + nameRule)
		}
	}
	m.open()
	l.machine = m
	return nil
}
