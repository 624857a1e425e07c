package replay

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"net"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/store/bookmarks"
	"github.com/holdfast-kv/holdfast/internal/writelog/logstream"
)

// replayStream carries requests, each of which gets one answer, in order. After an answer with an
// error the node takes no more. It needs LevelBookmarks.
const replayStream control.Stream = "replay-1"

// patience is how long a master may take over one request.
const patience = 2 * time.Minute

// A step is what a request asks for.
type step string

const (
	// list gets all bookmarks, once the in-sync set has them.
	list step = "list"
	// advance runs the body as one entry with a bookmark.
	advance step = "advance"
	// repeatable runs a body that may run twice, without holding clients up, and moves no bookmark.
	repeatable step = "repeatable"
	// show gets the commands that create some keys.
	show step = "show"
	// read gets the replies to commands that only read.
	read step = "read"
	// commit waits for the in-sync set.
	commit step = "commit"
)

// A request, like an answer, is a line of JSON and then a body of commands in RESP.
type request struct {
	Step step
	// Expected is the stamp of the bookmark that the master must have. Next's slots stay as they were if it has none.
	Expected  uint64             `json:",omitempty"`
	Next      bookmarks.Bookmark `json:",omitzero"`
	Hold      time.Duration      `json:",omitempty"`
	Views     []dispatch.View    `json:",omitempty"`
	BodyBytes int                `json:",omitempty"`
}

type answer struct {
	// Error comes with the name in kinds of what it wraps, if it is any of those.
	Error, Kind string               `json:",omitempty"`
	Marks       []bookmarks.Bookmark `json:",omitempty"`
	Replies     int                  `json:",omitempty"`
	BodyBytes   int                  `json:",omitempty"`
}

var kinds = map[string]error{"interrupted": ErrInterrupted, "overtaken": ErrOvertaken, "afresh": ErrCopyAfresh}

// A kindError is an error that errors.Is takes for a sentinel, without the sentinel's text.
type kindError struct {
	error
	kind error
}

func (e kindError) Unwrap() []error { return []error{e.error, e.kind} }

func interrupted(err error) error { return kindError{err, ErrInterrupted} }

func afresh(format string, args ...any) error {
	return kindError{fmt.Errorf(format, args...), ErrCopyAfresh}
}

func refusal(err error) answer {
	for name, kind := range kinds {
		if errors.Is(err, kind) {
			return answer{Error: err.Error(), Kind: name}
		}
	}
	return answer{Error: err.Error()}
}

func (a answer) err() error {
	if kind := kinds[a.Kind]; kind != nil {
		return kindError{errors.New(a.Error), kind}
	} else if a.Error != "" {
		return errors.New(a.Error)
	}
	return nil
}

// A wire is either end of the stream.
type wire struct {
	net.Conn
	in   *bufio.Reader
	body []byte
}

func newWire(conn net.Conn) *wire { return &wire{Conn: conn, in: bufio.NewReader(conn)} }

func (w *wire) write(head any, body []byte) error {
	line, err := json.Marshal(head)
	if err != nil {
		return err
	}
	_ = w.SetWriteDeadline(time.Now().Add(patience)) // if this fails, so does the write
	_, err = (&net.Buffers{append(line, '\n'), body}).WriteTo(w.Conn)
	return err
}

// read fills in head, of which bodyBytes is a field. The body is valid until the next call.
func (w *wire) read(head any, bodyBytes *int) (body []byte, err error) {
	line, err := w.in.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, head)
	}
	if err != nil {
		return nil, err
	} else if *bodyBytes < 0 || *bodyBytes > logstream.AnyLength {
		return nil, fmt.Errorf("a batch claims to have %d bytes", *bodyBytes)
	}
	w.body = slices.Grow(resp.Recycle(w.body), *bodyBytes)[:*bodyBytes]
	_, err = io.ReadFull(w.in, w.body)
	return w.body, err
}

// parseBody yields the commands of a body. Each is valid until the next.
func parseBody(body []byte) iter.Seq[[][]byte] {
	return func(yield func([][]byte) bool) {
		for reader := resp.ReaderOf(body); ; {
			batch, err := reader.Batch(resp.Limits{MaxBulkBytes: math.MaxUint32})
			if err != nil || len(batch) == 0 && reader.Buffered() > 0 {
				yield([][]byte{[]byte("(damaged)")}) // No command has that name, so the batch fails.
			}
			if len(batch) == 0 {
				return
			}
			for _, command := range batch {
				if !yield(command.Args) {
					return
				}
			}
		}
	}
}
