package server

import (
	"crypto/tls"
	"errors"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/network/poll"
)

const (
	handshakeTimeout = 10 * time.Second
	// sealBytes is how much output is encrypted at a time.
	sealBytes = 48 << 10
	// maxSealedBytes leaves room beside that for what TLS answers by itself, such as key updates.
	maxSealedBytes = 4 * sealBytes
)

// A tlsStream is a socket behind TLS. Unlike a tls.Conn it can write without waiting,
// which the outbox needs: records collect in a buffer, and leave from there.
type tlsStream struct {
	*poll.Socket
	session *tls.Conn
	records recordBuffer

	// mu guards the fields below, and is held while Write waits.
	mu sync.Mutex
	// unsent is records that have left the buffer, and not yet the process.
	unsent []byte
	// owed says that the next byte to be written is in unsent already.
	owed bool
}

func newTLSStream(socket *poll.Socket, config *tls.Config) *tlsStream {
	s := &tlsStream{Socket: socket, records: recordBuffer{Socket: socket, waits: true}}
	s.session = tls.Server(&s.records, config)
	return s
}

func (s *tlsStream) handshake() error {
	_ = s.Socket.SetDeadline(time.Now().Add(handshakeTimeout)) // It never fails.
	err := s.session.Handshake()
	_ = s.Socket.SetDeadline(time.Time{})
	s.records.collecting = true
	s.Stir() // The session may have read beyond the handshake.
	return err
}

// Read waits, as a socket's does.
func (s *tlsStream) Read(buffer []byte) (int, error) {
	defer s.Stir() // The session may have read more than it returns.
	s.records.waits = true
	return s.session.Read(buffer)
}

// A tlsSource is a tlsStream whose Read does not wait.
type tlsSource tlsStream

func (s *tlsSource) Read(buffer []byte) (filled int, err error) {
	s.records.waits = false
	for err == nil && filled < len(buffer) {
		var size int
		size, err = s.session.Read(buffer[filled:])
		filled += size
	}
	if err != poll.ErrEmpty { //nolint:errorlint // TLS passes it on as it is.
		s.Stir() // The session may have more, or else gives the same error again.
	}
	if filled > 0 {
		return filled, nil
	}
	return 0, err
}

// Write waits, as a socket's does.
func (s *tlsStream) Write(output []byte) (written int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for written < len(output) {
		size := 1
		if !s.owed {
			if size, err = s.seal(output[written:]); err != nil {
				return written, err
			}
		}
		if _, err := s.Socket.Write(s.unsent); err != nil {
			return written, err
		}
		s.unsent, s.owed, written = s.unsent[:0], false, written+size
	}
	return written, nil
}

// writeNow writes what the socket takes at once. If records are left over, it leaves
// their last byte uncounted, so that the caller goes on with Write, which sends them.
func (s *tlsStream) writeNow(output []byte) (written int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for written < len(output) && !s.owed {
		size, err := s.seal(output[written:])
		if err != nil {
			break // Write meets it again.
		}
		s.sendWithoutWaiting()
		if written += size; len(s.unsent) > 0 {
			s.owed = true
			written--
		}
	}
	return written
}

// seal encrypts the start of output into unsent, which is empty.
func (s *tlsStream) seal(output []byte) (int, error) {
	size, err := s.session.Write(output[:min(len(output), sealBytes)])
	s.unsent = s.records.trade(s.unsent)
	return size, err
}

func (s *tlsStream) sendWithoutWaiting() {
	written, _ := s.WriteNow(s.unsent) // Write meets any error again.
	s.unsent = s.unsent[:copy(s.unsent, s.unsent[written:])]
}

// sayGoodbye tells the client, if that is quick, that no output was cut off.
func (s *tlsStream) sayGoodbye() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.unsent) == 0 && s.session.CloseWrite() == nil {
		s.unsent = s.records.trade(s.unsent)
		s.sendWithoutWaiting()
	}
}

// A recordBuffer is the socket as TLS sees it. After the handshake, no write waits.
type recordBuffer struct {
	*poll.Socket
	collecting bool
	// waits decides for Read, and belongs to the owner of the input.
	waits bool

	// mu guards bytes, to which the reading goroutine may add too. It is a leaf.
	mu    sync.Mutex
	bytes []byte
}

var errUnreadRecords = errors.New("the client does not read what TLS sends it")

func (b *recordBuffer) Read(records []byte) (int, error) {
	if b.waits {
		return b.Socket.Read(records)
	}
	return b.ReadNow(records)
}

func (b *recordBuffer) Write(records []byte) (int, error) {
	if !b.collecting {
		return b.Socket.Write(records)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.bytes) > maxSealedBytes {
		return 0, errUnreadRecords
	}
	b.bytes = append(b.bytes, records...)
	return len(records), nil
}

// SetWriteDeadline keeps TLS from setting one for a write that cannot wait.
func (b *recordBuffer) SetWriteDeadline(time.Time) error { return nil }

// trade returns the records so far, and goes on in the memory of spent.
func (b *recordBuffer) trade(spent []byte) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	records := b.bytes
	b.bytes = resp.Recycle(spent)
	return records
}
