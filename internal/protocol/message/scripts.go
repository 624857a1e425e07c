package message

import (
	"time"

	"github.com/holdfast-kv/holdfast/slots"
)

// ScriptMemory is the least time for which a node remembers a WideScript.
const ScriptMemory = 24 * time.Hour

// WideScriptsReply is the reply of control.WideScripts.
type WideScriptsReply struct {
	// Scripts may have one script twice.
	Scripts []WideScript `json:"scripts"`
	// SinceAppointed is how long ago the node last became master, if it ever did.
	SinceAppointed time.Duration `json:"since_appointed"`
}

// A ScriptID is a script's SHA-1, or a function's name. The zero ScriptID stands for all
// scripts beyond the number that a node tells apart.
type ScriptID struct {
	Name       string `json:"name"`
	IsFunction bool   `json:"is_function,omitempty"`
}

// A WideScript is one that has declared or used keys of several slots in one run.
type WideScript struct {
	ScriptID
	SinceRun time.Duration `json:"since_run"`
	// Pairs ties the first key of each run to its others.
	Pairs [][2]ScriptKey `json:"pairs"`
	// Unpaired has the slots of the pairs for which there was no room.
	Unpaired slots.Set `json:"unpaired"`
}

// A ScriptKey is an example of the keys that a script uses in a slot. Name may be cut short.
type ScriptKey struct {
	Slot slots.Slot `json:"slot"`
	Name []byte     `json:"name"`
}
