// Package script keeps and runs Lua scripts and function libraries.
package script

import "sync/atomic"

// An Engine holds the scripts and libraries of one node.
type Engine struct {
	libraries atomic.Pointer[map[string]string]
}

// FlushLibraries deletes every library.
func (e *Engine) FlushLibraries() { e.libraries.Store(nil) }
