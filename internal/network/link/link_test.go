package link_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/network/link"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

func TestMessagesOfAnySizeArriveWholeAndInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	text := func() []byte {
		return bytes.Repeat([]byte{byte(random.Int())}, random.IntN(1<<random.IntN(21)))
	}
	var sent []session.Message
	for i := range 300 {
		sent = append(sent, session.Message{Kind: session.Answer, Frame: session.Frame(i), Note: text(), Body: text()})
	}
	pushes := [][]byte{bytes.Repeat([]byte("*"), 300), bytes.Repeat([]byte(">"), 90<<10), bytes.Repeat([]byte("*"), 301), nil}
	for range 300 {
		kind := [...]session.Kind{session.Push, session.Push, session.Push, session.Beat}[random.IntN(4)]
		sent = append(sent, session.Message{Kind: kind, Body: pushes[random.IntN(len(pushes))]})
	}
	near, far := net.Pipe()
	defer far.Close()
	go func() {
		defer near.Close()
		w := link.NewWriter(near, new(timeline.Clock))
		for i, m := range sent {
			if i%3 == 0 && m.Kind == session.Answer {
				m.Body = bytes.Clone(m.Body)
				w.Give(&m)
			} else {
				w.Add(&m)
			}
			if i%7 == 0 {
				w.Flush()
			}
		}
		w.Flush()
	}()
	r := link.NewReader(far, new(timeline.Clock))
	for _, want := range sent {
		if err := errors.Join(r.Next(), r.ReadBody()); err != nil {
			t.Fatal(err)
		}
		if got := &r.Message; got.Frame != want.Frame || !bytes.Equal(got.Note, want.Note) || !bytes.Equal(got.Body, want.Body) {
			t.Fatalf("message %d differs", want.Frame)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add(append((&session.Message{Kind: session.Run, Note: []byte("a"), Body: []byte("b")}).AppendHeader(nil), "ab"...))
	f.Add(bytes.Repeat([]byte{0x7F}, session.HeaderBytes))
	f.Fuzz(func(t *testing.T, input []byte) {
		r, taken := link.NewReader(bytes.NewReader(input), new(timeline.Clock)), 0
		for r.Next() == nil && r.ReadBody() == nil {
			taken += session.HeaderBytes + len(r.Message.Note)
			if r.Message.Flags&session.Repeat == 0 && !bytes.HasPrefix(input[taken:], r.Message.Body) {
				t.Fatal("a body is not what was sent")
			}
			taken += r.BodyBytes
		}
	})
}
