//go:build !portable

package poll

import (
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/holdfast-kv/holdfast/internal/store/offheap"
)

const (
	// After these events, input may wait behind a short read: its end, or urgent data.
	unusualEvents = unix.EPOLLRDHUP | unix.EPOLLPRI | unix.EPOLLHUP | unix.EPOLLERR
	inputEvents   = unix.EPOLLIN | unusualEvents
)

// A Poller watches sockets. One goroutine at a time calls Next.
type Poller struct {
	// file is an epoll instance, on which Next sleeps in Go's own poller.
	file       *os.File
	raw        syscall.RawConn
	descriptor int
	// bell is an eventfd, by which Next wakes itself.
	bell int

	// attempt is a method value, made once so that Next does not allocate.
	attempt  func(uintptr) bool
	patience Patience
	events   [MaxReady]unix.EpollEvent
	count    int
	attempts int

	mu sync.Mutex // guards the fields below; a leaf
	// sockets is indexed by the number that comes with an event. The first place is the bell's.
	sockets []*Socket
	vacant  []int32
}

// system is the part of a Socket that depends on the Poller.
type system struct {
	poller      *Poller
	place       int32
	watchesRoom atomic.Bool
	local       atomic.Pointer[net.Addr]
}

// NewPoller returns a Poller, which takes two descriptors.
func NewPoller() (*Poller, error) {
	descriptor, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	err = unix.SetNonblock(descriptor, true)
	p := &Poller{file: os.NewFile(uintptr(descriptor), "epoll"), descriptor: descriptor, bell: -1, sockets: []*Socket{nil}}
	p.attempt = p.collect
	if err == nil {
		p.raw, err = p.file.SyscallConn()
	}
	if err == nil {
		p.bell, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	}
	if err == nil {
		err = p.watch(unix.EPOLL_CTL_ADD, p.bell, 0, unix.EPOLLIN)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close makes Next fail. The sockets must have been closed.
func (p *Poller) Close() {
	p.file.Close() // It waits for a Next that is under way.
	unix.Close(p.bell)
}

func (p *Poller) watch(operation, descriptor int, place int32, events uint32) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.descriptor, operation, descriptor, &unix.EpollEvent{Events: events | unix.EPOLLET, Fd: place}))
}

// Add watches a new socket, whose owner need not read it before Release.
func (p *Poller) Add(s *Socket) error {
	s.state.Store(drained)
	p.mu.Lock()
	if last := len(p.vacant) - 1; last >= 0 {
		s.place, p.vacant = p.vacant[last], p.vacant[:last]
	} else {
		s.place, p.sockets = int32(len(p.sockets)), append(p.sockets, nil)
	}
	s.poller, p.sockets[s.place] = p, s
	p.mu.Unlock()
	return p.watch(unix.EPOLL_CTL_ADD, int(s.descriptor), s.place, inputEvents)
}

// Next appends the released sockets that have input, which the caller then owns. It may
// find none. gaveWay says that other goroutines have had their turn meanwhile.
func (p *Poller) Next(ready []*Socket, patience Patience) (_ []*Socket, gaveWay bool, err error) {
	p.patience, p.attempts = patience, 0
	if err := p.raw.Read(p.attempt); err != nil {
		return ready, false, err
	}
	var found [MaxReady]*Socket
	p.mu.Lock()
	for i, event := range p.events[:p.count] {
		found[i] = p.sockets[event.Fd]
	}
	p.mu.Unlock()
	for i, event := range p.events[:p.count] {
		// The event may be that of an earlier socket in this place, which costs one read.
		switch s := found[i]; {
		case s == nil:
		case event.Events&inputEvents == 0:
			s.changed.Wake()
		default:
			if event.Events&unusualEvents != 0 {
				s.mustReadAll.Store(true)
			}
			if s.Stir() {
				if ready = append(ready, s); s.watchesRoom.Load() {
					s.changed.Wake()
				}
			}
		}
	}
	return ready, p.attempts > 1, nil
}

// Ring ends the sleep of Next, now or at its next call. Any goroutine may call it before Close.
func (p *Poller) Ring() { offheap.RingNow(uintptr(p.bell)) }

func (p *Poller) collect(descriptor uintptr) (done bool) {
	if p.attempts++; p.patience == GiveWay {
		p.patience, p.count = NoWait, 0
		return !offheap.RingNow(uintptr(p.bell))
	}
	p.count = offheap.PollNow(descriptor, p.events[:])
	return p.count > 0 || p.patience != Sleep
}

// watchForRoom asks for news of room only once a socket has been full, because a Unix
// socket brings such news with each reply that is read.
func (s *Socket) watchForRoom() error {
	if s.watchesRoom.Swap(true) {
		return nil
	}
	if !s.use() {
		return net.ErrClosed
	}
	defer s.endUse()
	return s.poller.watch(unix.EPOLL_CTL_MOD, int(s.descriptor), s.place, inputEvents|unix.EPOLLOUT)
}

func (s *Socket) free() {
	// A socket that does not linger closes at once, so the scheduler need not know.
	_, _, _ = unix.RawSyscall(unix.SYS_CLOSE, s.descriptor, 0, 0)
	if p := s.poller; p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.sockets[s.place], p.vacant = nil, append(p.vacant, s.place)
	}
}

// LocalAddr implements net.Conn. Few ask for it, so it is looked up only then.
func (s *Socket) LocalAddr() net.Addr {
	if known := s.local.Load(); known != nil {
		return *known
	}
	if !s.use() {
		return &net.TCPAddr{}
	}
	defer s.endUse()
	name, err := unix.Getsockname(int(s.descriptor))
	local := addrOf(name)
	if err == nil {
		s.local.Store(&local)
	}
	return local
}
