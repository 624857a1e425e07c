package link

import (
	"bytes"

	"github.com/holdfast-kv/holdfast/internal/protocol/session"
)

// minRepeatedBytes is where sending a push again costs more than comparing it.
const minRepeatedBytes = 256

// Recent has the Bodies of the latest large pushes, one for each version of RESP, so that a
// message to many subscribers crosses a link once. Both ends forget them at a Beat.
type Recent [2][]byte

func placeOf(body []byte) int {
	if body[0] == '>' {
		return 1
	}
	return 0
}

// Share returns a copy of a large push's Body that must not be changed, and whether an earlier
// push has the same. It returns nil for any other message.
func (r *Recent) Share(m *session.Message) (body []byte, repeated bool) {
	if m.Kind == session.Beat {
		*r = Recent{}
	}
	if m.Kind != session.Push || len(m.Body) < minRepeatedBytes {
		return nil, false
	}
	kept := &r[placeOf(m.Body)]
	if repeated = bytes.Equal(*kept, m.Body); !repeated {
		*kept = bytes.Clone(m.Body)
	}
	return *kept, repeated
}

// abridge returns a message as it is written.
func (r *Recent) abridge(m *session.Message) session.Message {
	short := *m
	if body, repeated := r.Share(m); repeated {
		short.Body, short.Flags = nil, m.Flags|session.Repeat|session.RepeatOther*session.Flags(placeOf(body))
	}
	return short
}

// restore undoes abridge.
func (r *Recent) restore(m *session.Message) {
	if m.Flags&session.Repeat == 0 {
		r.Share(m)
	} else {
		m.Body = r[m.Flags&session.RepeatOther/session.RepeatOther]
	}
}
