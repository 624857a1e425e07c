package forward

import (
	"crypto/sha1"
	"encoding/hex"
	"slices"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/protocol/session"
)

// A master forgets the scripts that came by EVAL when it fails over, and another shard never had
// them. So a proxy remembers scripts, and offers one to a master before the first EVALSHA there.

const (
	// Past these the cache starts afresh, and clients may get NOSCRIPT, as they may from Redis.
	maxScripts     = 4096
	maxScriptBytes = 32 << 20
	// maxWanted bounds the scripts of one client's queued commands.
	maxWanted = 256
)

// A scriptUse says what a command does with the cache of scripts.
type scriptUse uint8

const (
	noScript scriptUse = iota
	evaluates
	loads
	calls
	flushes
)

var scriptUses = map[string]scriptUse{
	"eval": evaluates, "eval_ro": evaluates, "script|load": loads, "evalsha": calls, "evalsha_ro": calls, "script|flush": flushes,
}

type cachedScript struct {
	source string
	// number counts the scripts before it.
	number uint64
}

type scriptCache struct {
	mu       sync.RWMutex // guards the rest; a leaf
	bySource map[string]*cachedScript
	bySHA    map[[sha1.Size]byte]*cachedScript
	bytes    int
	added    uint64
}

func (c *scriptCache) count() uint64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.added
}

// note takes a command of the right arity, and returns the script that it calls by its SHA-1, or nil.
func (c *scriptCache) note(use scriptUse, args [][]byte) *cachedScript {
	switch use {
	case evaluates:
		c.add(args[1])
	case loads:
		c.add(args[2])
	case calls:
		return c.find(args[1])
	case flushes:
		c.mu.Lock()
		defer c.mu.Unlock()
		c.bySource, c.bySHA, c.bytes = nil, nil, 0
	}
	return nil
}

func (c *scriptCache) find(digits []byte) *cachedScript {
	var sha [sha1.Size]byte
	if len(digits) != 2*len(sha) {
		return nil
	} else if _, err := hex.Decode(sha[:], digits); err != nil {
		return nil
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.bySHA[sha]
}

func (c *scriptCache) add(source []byte) {
	c.mu.RLock()
	known := c.bySource[string(source)] != nil
	c.mu.RUnlock()
	if known || len(source) > maxScriptBytes/16 {
		return
	}
	sha, script := sha1.Sum(source), &cachedScript{source: string(source)}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySHA == nil || len(c.bySHA) >= maxScripts || c.bytes+len(source) > maxScriptBytes {
		c.bySource, c.bySHA, c.bytes = map[string]*cachedScript{}, map[[sha1.Size]byte]*cachedScript{}, 0
	}
	script.number, c.added, c.bytes = c.added, c.added+1, c.bytes+len(source)
	c.bySource[script.source], c.bySHA[sha] = script, script
}

func (c *client) want(script *cachedScript) {
	if len(c.wanted) == maxWanted {
		c.wanted = slices.Delete(c.wanted, 0, 1)
	}
	if !slices.Contains(c.wanted, script) {
		c.wanted = append(c.wanted, script)
	}
}

// prime comes before a client's frame.
func (c *connection) prime(from *client) {
	for _, script := range from.wanted {
		if c.primed[script.number] {
			continue
		}
		// The only master has had the script itself, and decides how long it keeps it.
		if shards, _ := c.lane.router.Links(); shards == 1 && script.number >= c.scriptsBefore {
			continue
		}
		if c.primed == nil || len(c.primed) >= maxScripts {
			c.primed = map[uint64]bool{}
		}
		c.primed[script.number] = true
		c.writer.Add(&session.Message{Kind: session.Prime, Session: from.id, Body: []byte(script.source)})
	}
}
