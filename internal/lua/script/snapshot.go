package script

import (
	"fmt"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
)

// scriptField starts the name of the auxiliary field of an RDB that holds a loaded
// script. Redis and Valkey skip fields that they do not know.
const scriptField = "holdfast-script-"

// Save adds the libraries and the loaded scripts to the extras of a snapshot, whose Aux is not nil.
func (e *Engine) Save(extras *rdb.Extras) {
	extras.Functions = e.Libraries().Sources()
	e.cache.mu.Lock()
	defer e.cache.mu.Unlock()
	for _, s := range e.cache.bySHA {
		if s.recent == nil {
			extras.Aux[scriptField+s.Name] = s.source
		}
	}
}

// Restore compiles what a snapshot holds. It changes nothing until adopt is
// called, which must be under all stripes.
func (e *Engine) Restore(extras rdb.Extras) (adopt func(), err error) {
	libraries, err := new(Libraries).With(extras.Functions, LoadOptions{Patient: true})
	if err != nil {
		return nil, fmt.Errorf("a function library does not load: %w", err)
	}
	var scripts []*cached
	for name, source := range extras.Aux {
		if !strings.HasPrefix(name, scriptField) {
			continue
		}
		s, err := compileScript(nil, source, true)
		if err != nil {
			return nil, fmt.Errorf("%s does not load: %w", name, err)
		}
		scripts = append(scripts, s)
	}
	return func() {
		e.SetLibraries(libraries)
		e.FlushScripts()
		e.cache.mu.Lock()
		defer e.cache.mu.Unlock()
		for _, s := range scripts {
			e.cache.pin(s)
		}
	}, nil
}
