package script

import (
	"errors"
	"math"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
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
	mu      sync.Mutex
	machine *machine
	// heapBytes is the machine's memory after the last call.
	heapBytes atomic.Int64
}

type function struct {
	library  *Library
	callback vm.Value
}

func (f *function) run(e *Engine, host Host, keys, args [][]byte, reply *resp.Writer) error {
	if !f.library.mu.TryLock() {
		host.Await(f.library.mu.Lock)
	}
	defer f.library.mu.Unlock()
	m := f.library.machine
	if m.libraries == nil {
		m.open()
	}
	err := m.run(host, &e.functionJSON, &e.random, reply, func(t *vm.Thread) { t.ReturnAll(f.callback, m.list(keys), m.list(args)) })
	f.library.settle(host)
	return err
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

// A loader supervises a library's code as it loads. Without a deadline, its memory is not limited either.
type loader struct {
	deadline  time.Time
	workplace Workplace
}

func (l loader) Interruption() error {
	if !l.deadline.IsZero() && time.Now().After(l.deadline) {
		return errors.New("FUNCTION LOAD timeout")
	}
	return nil
}

func (l loader) MemoryLimit() int64 {
	if l.deadline.IsZero() {
		return math.MaxInt32
	}
	return 2 * maxStateBytes
}

func (l loader) HasRoom(wanted int64) bool {
	return l.workplace == nil || l.workplace.AffordScratch(int(wanted)) == nil
}

// load runs the library's code, which sees no globals but the means to register functions.
func (l *Library) load(code string, options LoadOptions) error {
	chunk, err := compileSource(options.Workplace, "@user_function", code, options.Patient || options.Restores)
	if err != nil {
		return compileError("ERR Error compiling function: ", err)
	}
	m, log := newMachine(), options.Log // The machine must not hold on to the workplace.
	r := &registrar{machine: m, library: l, taken: map[string]bool{}}
	m.MakeStrict(m.setAPI(vm.Library{"register_function": r.register, "log": func(t *vm.Thread) int { return m.log(t, log) }}))
	supervisor := loader{workplace: options.Workplace}
	if !options.Patient {
		supervisor.deadline = time.Now().Add(loadTimeout)
	}
	_, failure := m.Run(supervisor, func(t *vm.Thread) { t.Push(m.Load(chunk)) })
	if r.taken = nil; failure != nil {
		return resp.Errorf("ERR Error registering functions: %s", m.errorText(failure))
	}
	if m.Settle(); len(l.Functions) == 0 {
		return resp.Error("ERR No functions registered")
	}
	for _, f := range l.Functions {
		if !validName.MatchString(f.Name) {
			return resp.Error("ERR Function " + nameRule)
		}
	}
	l.machine = m
	l.heapBytes.Store(int64(m.Footprint()))
	return nil
}
