package script

import (
	"errors"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
	"github.com/holdfast-kv/holdfast/internal/lua/compile"
)

// A Workplace is the command for which code is compiled, or a library loaded.
type Workplace interface {
	// BeginWork comes before work on some input.
	BeginWork(inputs ...[]byte)
	// AffordScratch returns an error reply unless the process can spare so many more bytes.
	AffordScratch(bytes int) error
}

const (
	// Larger sources take so long, and so much memory, that they are compiled one at a time, and give way to clients.
	largeSourceBytes = 64 << 10
	// bytesPerAsk is how far their code grows before the workplace is asked again.
	bytesPerAsk = 1 << 20
)

var largeCompile sync.Mutex // a leaf

// compileSource takes a nil workplace for code that must not be refused.
func compileSource(w Workplace, name, code string, stored bool) (*bytecode.Chunk, error) {
	if len(code) <= largeSourceBytes {
		return compile.Compile(name, code, compile.Options{Stored: stored})
	}
	largeCompile.Lock()
	defer largeCompile.Unlock()
	var pacer pace.Pacer
	askedAt := 0
	return compile.Compile(name, code, compile.Options{Stored: stored, Step: func(bytes int) error {
		if pacer.Pace(); w == nil || bytes < askedAt+bytesPerAsk {
			return nil
		}
		askedAt = bytes
		return w.AffordScratch(2 * bytes) // Growing it, and finishing it, each make a copy.
	}})
}

// compileError puts a prefix before a fault in the code, and leaves a refusal as it is.
func compileError(prefix string, err error) error {
	if _, refused := errors.AsType[resp.Error](err); refused {
		return err
	}
	return resp.Error(prefix + err.Error())
}
