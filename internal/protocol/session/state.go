package session

import "encoding/binary"

// Traits are what a Router needs to know of a session's state.
type Traits uint16

const (
	// LoggedIn may run commands.
	LoggedIn Traits = 1 << iota
	// RESP3 speaks that protocol.
	RESP3
	// InMulti has begun a transaction, and Watching has watched keys.
	InMulti
	Watching
	// Listens is subscribed, or a monitor. It can be told of a gap only by closing it.
	Listens
	// Tracks has CLIENT TRACKING on. Broadcast goes with it, and Redirects if another client is told.
	Tracks
	Broadcast
	Redirects
	// Muted has replies off, for one command or for all.
	Muted
	// Spoiled goes with InMulti: a command was refused, so EXEC will run nothing.
	Spoiled
	// Rewatches goes with Watching: from the State, the next master can tell whether each key has changed.
	Rewatches
)

// Has reports whether any of the traits is set.
func (t Traits) Has(traits Traits) bool { return t&traits != 0 }

// A State is all that a connection remembers between commands, in a form that any master can take
// up. The empty one is that of a new connection.
type State []byte

const stateHeadBytes = 6

// AppendState appends a state. queued counts the commands of its transaction, which are the last
// that the session sent. Only masters read details.
func AppendState(to State, traits Traits, queued int, details []byte) State {
	return append(binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint16(to, uint16(traits)), uint32(queued)), details...)
}

// Parts undoes AppendState.
func (s State) Parts() (traits Traits, queued int, details []byte) {
	if len(s) < stateHeadBytes {
		return 0, 0, nil
	}
	return Traits(binary.LittleEndian.Uint16(s)), int(binary.LittleEndian.Uint32(s[2:])), s[stateHeadBytes:]
}
