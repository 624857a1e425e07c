package script

import (
	"container/list"
	"crypto/sha1"
	"encoding/hex"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
)

const (
	// The scripts that came by EVAL are dropped, the least recently used first, beyond these.
	maxRecentScripts = 500
	maxRecentBytes   = 32 << 20
	// Those that came by SCRIPT LOAD stay, so more are refused beyond these.
	maxLoadedScripts = 100_000
	maxLoadedBytes   = 64 << 20
)

type digest [sha1.Size]byte

type cached struct {
	Program
	sha    digest
	source string
	chunk  *bytecode.Chunk
	// recent is the script's place in cache.recent, or nil if it was loaded.
	recent *list.Element
}

type cache struct {
	mu    sync.Mutex // guards the rest; a leaf
	bySHA map[digest]*cached
	// bySource spares EVAL the SHA-1, which costs more than most scripts.
	bySource map[string]*cached
	// recent has the least recently used in front.
	recent                   list.List
	recentBytes, loadedBytes int64
	evicted                  int64
}

func compileScript(w Workplace, source string, stored bool) (*cached, error) {
	flags, code, err := parseScript(source)
	if err != nil {
		return nil, err
	}
	chunk, err := compileSource(w, "@user_script", code, stored)
	if err != nil {
		return nil, compileError("ERR Error compiling script (new function): ", err)
	}
	s := &cached{sha: sha1.Sum([]byte(source)), source: source, chunk: chunk}
	s.Program = Program{Name: hex.EncodeToString(s.sha[:]), Flags: flags, script: s}
	return s, nil
}

func (c *cache) touch(s *cached) *Program {
	if s == nil {
		return nil
	}
	if s.recent != nil {
		c.recent.MoveToBack(s.recent)
	}
	return &s.Program
}

// isLarge reports whether the code, which takes many times its source, may matter to the process.
func (c *cache) isLarge() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.loadedBytes+c.recentBytes > bytesPerAsk
}

func (c *cache) forget(s *cached) {
	delete(c.bySource, s.source)
	if delete(c.bySHA, s.sha); s.recent == nil {
		c.loadedBytes -= int64(len(s.source))
		return
	}
	c.recent.Remove(s.recent)
	s.recent, c.recentBytes = nil, c.recentBytes-int64(len(s.source))
}

func (c *cache) insert(s *cached) {
	if c.bySHA == nil {
		c.bySHA, c.bySource = map[digest]*cached{}, map[string]*cached{}
	}
	c.bySHA[s.sha], c.bySource[s.source] = s, s
}

func (c *cache) pin(s *cached) {
	if old := c.bySHA[s.sha]; old != nil {
		c.forget(old)
	}
	c.insert(s)
	c.loadedBytes += int64(len(s.source))
}

// Script returns the script with a SHA-1 in hex, or nil.
func (e *Engine) Script(sha []byte) *Program {
	var key digest
	if len(sha) != 2*len(key) {
		return nil
	}
	if _, err := hex.Decode(key[:], sha); err != nil {
		return nil
	}
	e.cache.mu.Lock()
	defer e.cache.mu.Unlock()
	return e.cache.touch(e.cache.bySHA[key])
}

// Known returns the script with a source if it is cached, or nil.
func (e *Engine) Known(source []byte) *Program {
	e.cache.mu.Lock()
	defer e.cache.mu.Unlock()
	return e.cache.touch(e.cache.bySource[string(source)])
}

// Source returns the text of a script.
func (p *Program) Source() string { return p.script.source }

// Prepare returns the script with a source. It compiles one that is not cached,
// and does not cache it. stored says that another node has accepted it.
func (e *Engine) Prepare(w Workplace, source []byte, stored bool) (*Program, error) {
	if p := e.Known(source); p != nil {
		return p, nil
	}
	w.BeginWork(source)
	s, err := compileScript(w, string(source), stored)
	if err == nil && e.cache.isLarge() {
		err = w.AffordScratch(bytesPerAsk)
	}
	if err != nil {
		return nil, err
	}
	return &s.Program, nil
}

// Keep puts a script among the recent ones, for EVAL, unless it is cached. It returns the one that is.
func (e *Engine) Keep(p *Program) *Program {
	c, s := &e.cache, p.script
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.bySHA[s.sha]; known != nil {
		return &known.Program
	}
	c.insert(s)
	s.recent, c.recentBytes = c.recent.PushBack(s), c.recentBytes+int64(len(s.source))
	for c.recent.Len() > maxRecentScripts || c.recentBytes > maxRecentBytes {
		c.forget(c.recent.Front().Value.(*cached))
		c.evicted++
	}
	return p
}

// Load keeps a script until FlushScripts. What a master sends is exempt from the bound.
func (e *Engine) Load(p *Program, fromMaster bool) error {
	c, s := &e.cache, p.script
	c.mu.Lock()
	defer c.mu.Unlock()
	full := len(c.bySHA)-c.recent.Len() >= maxLoadedScripts || c.loadedBytes+int64(len(s.source)) > maxLoadedBytes
	if old := c.bySHA[s.sha]; full && !fromMaster && (old == nil || old.recent != nil) {
		return resp.Errorf("ERR Loaded scripts are limited to %d, and to %d MB in all. SCRIPT FLUSH makes room.",
			maxLoadedScripts, maxLoadedBytes>>20)
	}
	c.pin(s)
	return nil
}

// FlushScripts forgets all scripts, and what they have set in the interpreters.
func (e *Engine) FlushScripts() {
	e.idleMu.Lock()
	e.idle = nil
	e.idleMu.Unlock()
	e.scriptJSON.Reset()
	c := &e.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.bySHA {
		c.forget(s)
	}
}

// ResetEvicted zeroes Usage.Evicted.
func (e *Engine) ResetEvicted() {
	e.cache.mu.Lock()
	defer e.cache.mu.Unlock()
	e.cache.evicted = 0
}
