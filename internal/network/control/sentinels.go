package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

const (
	// hedgeAfter is how long one sentinel has to answer before the next is asked too.
	hedgeAfter = 50 * time.Millisecond
	// retryAfter is the least time between two questions to one sentinel.
	retryAfter = 50 * time.Millisecond
	// attemptTimeout frees a question that is stuck on a dead connection.
	attemptTimeout = 3 * time.Second
	// WatchWait is how long a sentinel keeps a Watch call waiting for news.
	WatchWait = 2 * time.Second
)

// Sentinels is a client of the quorum as a whole. It is safe for concurrent use.
type Sentinels struct {
	client *Client
	addrs  []string

	// mu guards the fields below.
	mu sync.Mutex
	// leader is the address that last answered.
	leader string
	// voters are where the sentinels are now, as far as is known.
	voters []string
	// group is the newest that was given to Follow, or nil.
	group *topology.Group
	// moved receives a token when voters change.
	moved chan struct{}
}

// NewSentinels returns a client of the sentinels at addrs, of which there must be one or more.
func NewSentinels(client *Client, addrs []string) *Sentinels {
	return &Sentinels{client: client, addrs: addrs, leader: addrs[0], moved: make(chan struct{}, 1)}
}

// SetVoters adds the sentinels' present addresses to those given at the start.
func (s *Sentinels) SetVoters(addrs []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setVoters(addrs)
}

func (s *Sentinels) setVoters(addrs []string) {
	if len(addrs) == 0 || slices.Equal(s.voters, addrs) {
		return
	}
	s.voters = addrs
	wakeup.Nudge(s.moved)
}

// Follow takes each topology that a node learns, the stored one too. The client
// so finds sentinels that were added, and can offer the topology to ones that lost it.
func (s *Sentinels) Follow(group *topology.Group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if group != nil && (s.group == nil || group.Version > s.group.Version) {
		s.group = group
		s.setVoters(group.Sentinels)
	}
}

// Addrs returns the voters' addresses, and those given at the start.
func (s *Sentinels) Addrs() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.all()
}

// all returns every address worth trying. The caller holds mu.
func (s *Sentinels) all() []string {
	all := slices.Clone(s.voters)
	for _, addr := range s.addrs {
		if !slices.Contains(all, addr) {
			all = append(all, addr)
		}
	}
	return all
}

// Ask makes the call to the Raft leader. It looks for one until ctx ends or the
// answer is a reply or Refused, and a frozen sentinel costs it only a moment.
// After any error but Refused, the call may still take effect.
func (c Call[Request, Reply]) Ask(ctx context.Context, s *Sentinels, req Request) (Reply, error) {
	type outcome struct {
		addr  string
		reply Reply
		err   error
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	outcomes := make(chan outcome)
	search := s.newSearch()
	for {
		if addr, ok := search.next(time.Now()); ok {
			running.Go(func() {
				attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
				defer cancel()
				reply, err := c.Do(attempt, s.client, addr, req)
				select {
				case outcomes <- outcome{addr, reply, err}:
				case <-ctx.Done():
				}
			})
		}
		select {
		case o := <-outcomes:
			if o.err == nil || message.Is(o.err, message.Refused) && !inHandshake(o.err) {
				s.mu.Lock()
				s.leader = o.addr
				s.mu.Unlock()
				return o.reply, o.err
			}
			if search.failed(time.Now(), o.addr, o.err); message.Is(o.err, message.Refused) && search.shutOut() {
				return o.reply, o.err
			}
		case <-time.After(hedgeAfter):
		case <-ctx.Done():
			var none Reply
			return none, search.explain(ctx.Err())
		}
	}
}

// A search for the leader asks each sentinel one question at a time.
type search struct {
	// queue holds those without an open question, in the order in which to ask them.
	queue    []string
	known    []string
	failedAt map[string]time.Time
	failures map[string]error
}

func (s *Sentinels) newSearch() *search {
	s.mu.Lock()
	defer s.mu.Unlock()
	search := &search{
		queue: s.all(), known: s.all(),
		failedAt: map[string]time.Time{}, failures: map[string]error{},
	}
	search.prefer(s.leader)
	return search
}

func (s *search) prefer(addr string) {
	if i := slices.Index(s.queue, addr); i >= 0 {
		s.queue = slices.Insert(slices.Delete(s.queue, i, i+1), 0, addr)
	} else if !slices.Contains(s.known, addr) {
		s.known = append(s.known, addr)
		s.queue = slices.Insert(s.queue, 0, addr)
	}
}

func (s *search) next(now time.Time) (string, bool) {
	for i, addr := range s.queue {
		if now.Sub(s.failedAt[addr]) >= retryAfter {
			s.queue = slices.Delete(s.queue, i, i+1)
			return addr, true
		}
	}
	return "", false
}

func (s *search) failed(now time.Time, addr string, err error) {
	s.failedAt[addr], s.failures[addr] = now, err
	s.queue = append(s.queue, addr)
	if leader := message.AsError(err).Leader; leader != "" {
		s.prefer(leader)
	}
}

func inHandshake(err error) bool {
	_, ok := errors.AsType[handshakeError](err)
	return ok
}

// shutOut reports that no sentinel has let the caller in. While one has, another's
// refusal of the secret is that sentinel's own mistake.
func (s *search) shutOut() bool {
	return !slices.ContainsFunc(s.known, func(addr string) bool {
		err := s.failures[addr]
		_, answered := errors.AsType[*message.Error](err)
		return err == nil || answered && !inHandshake(err)
	})
}

func (s *search) explain(cause error) error {
	var lines strings.Builder
	for _, addr := range s.known {
		err := s.failures[addr]
		if err == nil {
			err = errors.New("no answer")
		}
		fmt.Fprintf(&lines, "\n  %s: %v", addr, err)
	}
	return fmt.Errorf("no leader among the sentinels answered (%w)%s", cause, &lines)
}
