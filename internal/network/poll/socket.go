// Package poll lets one goroutine serve many sockets. A Poller says which of them have
// input, and a Socket reads and writes with or without waiting. It knows no protocol.
//
// On Linux the sockets stay out of Go's own poller, which would wake a thread for each
// request. Other systems use that poller, and so does a build with the tag "portable".
package poll

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/store/offheap"
)

// ErrEmpty says that no input has come yet. It is temporary, so TLS can go on after it.
var ErrEmpty error = syscall.EAGAIN

// A socket's input has one owner at a time, or none.
const (
	// stirred has an owner, who may find input.
	stirred int32 = iota
	// drained has an owner, who has read all that was announced.
	drained
	// released has none. The next input makes its Poller's caller the owner.
	released
)

// closedBit is set in Socket.users by Close.
const closedBit = 1 << 30

// A Socket is a connection over TCP or a Unix socket. Whoever accepts it owns its input,
// until Release. Any goroutine may write to it, and close it.
type Socket struct {
	// Owner is for the Poller's caller, to find what the socket belongs to.
	Owner any

	descriptor uintptr
	state      atomic.Int32
	// users counts the system calls under way. The last one after Close frees the
	// descriptor, so that none can meet another socket under the same number.
	users atomic.Int32
	// mustReadAll says that a short read does not prove that all input was read.
	mustReadAll atomic.Bool
	watcher     atomic.Pointer[func()]
	// changed wakes the calls that wait, when any of them may be able to go on.
	changed                     wakeup.Broadcast
	readDeadline, writeDeadline atomic.Pointer[time.Time]
	writing                     sync.Mutex

	remote net.Addr
	system
}

// Descriptor returns the socket's number, for people to read.
func (s *Socket) Descriptor() int { return int(s.descriptor) }

// RemoteAddr implements net.Conn.
func (s *Socket) RemoteAddr() net.Addr { return s.remote }

// Release gives up the input, unless some may be waiting.
func (s *Socket) Release() bool { return s.state.CompareAndSwap(drained, released) }

// Claim takes the input, if it has no owner.
func (s *Socket) Claim() bool { return s.state.CompareAndSwap(released, drained) }

// Stir makes the owner look for input once more. If there is none, the caller becomes
// the owner, and Stir reports that.
func (s *Socket) Stir() (owns bool) {
	if s.state.Swap(stirred) == released {
		return true
	}
	s.startWatcher()
	s.changed.Wake()
	return false
}

// AfterInput starts watch in a goroutine once there may be input. It is for the owner.
// Unwatch undoes it, and reports whether that came before the start.
func (s *Socket) AfterInput(watch func()) {
	if s.watcher.Store(&watch); s.state.Load() == stirred {
		s.startWatcher()
	}
}

// Unwatch goes with AfterInput.
func (s *Socket) Unwatch() (inTime bool) { return s.watcher.Swap(nil) != nil }

func (s *Socket) startWatcher() {
	if watch := s.watcher.Swap(nil); watch != nil {
		go (*watch)()
	}
}

// ReadNow reads what has come, or returns ErrEmpty. It is for the owner.
func (s *Socket) ReadNow(buffer []byte) (int, error) {
	if !s.state.CompareAndSwap(stirred, drained) {
		return 0, ErrEmpty
	}
	size, err := s.transfer(offheap.ReadNow, buffer)
	if err == ErrEmpty { //nolint:errorlint // It is a bare Errno.
		return 0, err
	}
	if size == 0 || size == len(buffer) || s.mustReadAll.Load() {
		s.state.Store(stirred)
	}
	if size == 0 && err == nil && len(buffer) > 0 {
		return 0, io.EOF
	}
	return size, err
}

// WriteNow writes as much as the socket takes at once.
func (s *Socket) WriteNow(output []byte) (int, error) {
	size, err := s.transfer(offheap.WriteNow, output)
	if err == syscall.EAGAIN { //nolint:errorlint // It is a bare Errno.
		return 0, nil
	}
	return size, err
}

// HasUnsent reports whether the system has output that the peer has not confirmed. Only Linux tells.
func (s *Socket) HasUnsent() bool {
	if !s.use() {
		return false
	}
	defer s.endUse()
	bytes, err := unix.IoctlGetInt(int(s.descriptor), unix.TIOCOUTQ)
	return err == nil && bytes > 0
}

func (s *Socket) transfer(call func(uintptr, []byte) (int, error), buffer []byte) (size int, err error) {
	if !s.use() {
		return 0, net.ErrClosed
	}
	for err = syscall.EINTR; err == syscall.EINTR; { //nolint:errorlint // It is a bare Errno.
		size, err = call(s.descriptor, buffer)
	}
	s.endUse()
	return max(size, 0), err
}

func (s *Socket) use() bool {
	for {
		if users := s.users.Load(); users&closedBit != 0 || s.users.CompareAndSwap(users, users+1) {
			return users&closedBit == 0
		}
	}
}

func (s *Socket) endUse() {
	if s.users.Add(-1) == closedBit {
		s.free()
	}
}

// Close implements net.Conn. It leaves the input with its owner, if there is one.
func (s *Socket) Close() error {
	if !s.use() {
		return net.ErrClosed
	}
	s.users.Or(closedBit)
	s.endUse()
	s.changed.Wake()
	return nil
}

// Read implements net.Conn, for the owner. The Poller's caller must go on meanwhile.
func (s *Socket) Read(buffer []byte) (size int, err error) {
	err = s.persist(&s.readDeadline, func() (done bool, err error) {
		if size, err = s.ReadNow(buffer); errors.Is(err, ErrEmpty) {
			return false, nil
		}
		return true, err
	})
	return size, err
}

// Write implements net.Conn. The Poller's caller must go on meanwhile.
func (s *Socket) Write(output []byte) (written int, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	err = s.persist(&s.writeDeadline, func() (done bool, err error) {
		// Only a write that was refused is sure to be followed by news of room.
		for size := -1; size != 0 && written < len(output); written += size {
			if size, err = s.WriteNow(output[written:]); err != nil {
				return true, err
			}
		}
		if written == len(output) {
			return true, nil
		}
		return false, s.watchForRoom()
	})
	return written, err
}

// persist repeats an attempt after each change, until it is done or fails.
func (s *Socket) persist(deadline *atomic.Pointer[time.Time], attempt func() (done bool, err error)) error {
	// The first attempt usually succeeds, and then needs no channel.
	for changed := (<-chan struct{})(nil); ; changed = s.changed.Next() {
		limit := deadline.Load()
		if s.users.Load()&closedBit != 0 {
			return net.ErrClosed
		}
		if limit != nil && time.Until(*limit) <= 0 {
			return os.ErrDeadlineExceeded
		}
		if done, err := attempt(); done || err != nil {
			return err
		}
		if changed == nil {
			continue
		}
		var timeout <-chan time.Time
		if limit != nil {
			timeout = time.After(time.Until(*limit))
		}
		select {
		case <-changed:
		case <-timeout:
		}
	}
}

// SetDeadline implements net.Conn.
func (s *Socket) SetDeadline(limit time.Time) error {
	return errors.Join(s.SetReadDeadline(limit), s.SetWriteDeadline(limit))
}

// SetReadDeadline implements net.Conn.
func (s *Socket) SetReadDeadline(limit time.Time) error { return s.setDeadline(&s.readDeadline, limit) }

// SetWriteDeadline implements net.Conn.
func (s *Socket) SetWriteDeadline(limit time.Time) error {
	return s.setDeadline(&s.writeDeadline, limit)
}

func (s *Socket) setDeadline(deadline *atomic.Pointer[time.Time], limit time.Time) error {
	if limit.IsZero() {
		deadline.Store(nil)
	} else {
		deadline.Store(&limit)
	}
	s.changed.Wake()
	return nil
}

// A Patience says how long a Poller waits for input.
type Patience int

const (
	// NoWait returns at once.
	NoWait Patience = iota
	// GiveWay returns once the other goroutines that are ready have run, and those whose sockets are.
	GiveWay
	// Sleep waits until there is news.
	Sleep
)

// MaxReady bounds what one call of Next adds.
const MaxReady = 64
