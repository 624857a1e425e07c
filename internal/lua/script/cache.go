package script

import (
	"container/list"
	"crypto/sha1"
	"encoding/hex"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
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
	chunk  *vm.Chunk
	// recent is the script's place in cache.recent, or nil if it was loaded.
	recent *list.Element
}

type cache struct {
	mu    sync.Mutex // guards the rest; a leaf
	bySHA map[digest]*cached
	// recent has the least recently used in front.
	recent                   list.List
	recentBytes, loadedBytes int64
	evicted                  int64
}

func compileScript(source string) (*cached, error) {
	flags, code, err := parseScript(source)
	if err != nil {
		return nil, err
	}
	chunk, err := vm.Compile("@user_script", code)
	if err != nil {
		return nil, resp.Errorf("ERR Error compiling script (new function): %v", err)
	}
	s := &cached{sha: sha1.Sum([]byte(source)), source: source, chunk: chunk}
	s.Program = Program{Name: hex.EncodeToString(s.sha[:]), Flags: flags, script: s}
	return s, nil
}

func (c *cache) find(sha digest) *cached {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.bySHA[sha]
	if s != nil && s.recent != nil {
		c.recent.MoveToBack(s.recent)
	}
	return s
}

func (c *cache) forget(s *cached) {
	if delete(c.bySHA, s.sha); s.recent == nil {
		c.loadedBytes -= int64(len(s.source))
		return
	}
	c.recent.Remove(s.recent)
	s.recent, c.recentBytes = nil, c.recentBytes-int64(len(s.source))
}

func (c *cache) insert(s *cached) {
	if c.bySHA == nil {
		c.bySHA = map[digest]*cached{}
	}
	c.bySHA[s.sha] = s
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
	if s := e.cache.find(key); s != nil {
		return &s.Program
	}
	return nil
}

// Known returns the script with a source if it is cached, or nil.
func (e *Engine) Known(source []byte) *Program {
	if s := e.cache.find(sha1.Sum(source)); s != nil {
		return &s.Program
	}
	return nil
}

// Source returns the text of a script.
func (p *Program) Source() string { return p.script.source }

// Compile returns a script for EVAL, and keeps it among the recent ones.
func (e *Engine) Compile(source []byte) (*Program, error) {
	if p := e.Known(source); p != nil {
		return p, nil
	}
	c := &e.cache
	s, err := compileScript(string(source))
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySHA[s.sha] == nil {
		c.insert(s)
		s.recent, c.recentBytes = c.recent.PushBack(s), c.recentBytes+int64(len(source))
	}
	for c.recent.Len() > maxRecentScripts || c.recentBytes > maxRecentBytes {
		c.forget(c.recent.Front().Value.(*cached))
		c.evicted++
	}
	return &s.Program, nil
}

// Load keeps a script until FlushScripts. What a master sends is exempt from the bound.
func (e *Engine) Load(source []byte, fromMaster bool) (_ *Program, err error) {
	c := &e.cache
	s := c.find(sha1.Sum(source))
	if s == nil {
		if s, err = compileScript(string(source)); err != nil {
			return nil, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	full := len(c.bySHA)-c.recent.Len() >= maxLoadedScripts || c.loadedBytes+int64(len(source)) > maxLoadedBytes
	if old := c.bySHA[s.sha]; full && !fromMaster && (old == nil || old.recent != nil) {
		return nil, resp.Errorf("ERR Loaded scripts are limited to %d, and to %d MB in all. SCRIPT FLUSH makes room.",
			maxLoadedScripts, maxLoadedBytes>>20)
	}
	c.pin(s)
	return &s.Program, nil
}

// FlushScripts forgets all scripts, and what they have set in the interpreters.
func (e *Engine) FlushScripts() {
	e.idleMu.Lock()
	e.idle = nil
	e.idleMu.Unlock()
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
