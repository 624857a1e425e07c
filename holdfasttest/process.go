package holdfasttest

import (
	"context"
	"errors"
	"fmt"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/persist/nodestate"
	"github.com/holdfast-kv/holdfast/internal/process/guest"
	"github.com/holdfast-kv/holdfast/node"
	"github.com/holdfast-kv/holdfast/sentinel"
)

const (
	// exitPatience is for a node that ends a moment after it has cut the client that sent SHUTDOWN.
	exitPatience = 2 * time.Second
	// portPatience is for a port that a child of the test holds, from its fork to its exec.
	portPatience = time.Second
	// goroutinePatience is above the longest probe of gossip.
	goroutinePatience = 10 * time.Second
	// goroutineLabel marks, in profiles, the goroutines of a process with its address.
	goroutineLabel = "holdfasttest"
)

// A process is a node, a sentinel or a proxy, through all of its runs.
type process struct {
	role, addr, dir string
	port            int
	run             func(context.Context) error
	// state is nil for all but a node.
	state *nodestate.File
	log   logTail

	// These belong to the latest run. ended is nil before the first, and once it has closed,
	// failure says why the run ended by itself.
	cancel       context.CancelFunc
	ended        chan struct{}
	failure      error
	advanceClock func(time.Duration)
}

func (p *process) String() string { return p.role + " " + p.addr }

func (p *process) asNode(as placement, lines []string) func(context.Context) error {
	return func(ctx context.Context) error {
		// A run takes its settings over, so each gets its own.
		settings, err := nodeSettings(as, lines)
		if err != nil {
			return err
		}
		settings.Port, settings.Dir = p.port, p.dir
		return node.Run(ctx, settings)
	}
}

// asSentinel runs one that is a quorum by itself.
func (p *process) asSentinel(downAfter time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		settings := config.Default[config.Sentinel]()
		settings.Port, settings.Dir, settings.Sentinels, settings.DownAfter = p.port, p.dir, []string{p.addr}, downAfter
		return sentinel.Run(ctx, settings)
	}
}

func (p *process) running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return p.ended != nil
	}
}

// start returns once the process serves.
func (p *process) start(clockAhead time.Duration) error {
	if p.running() {
		select {
		case <-p.ended:
		case <-time.After(exitPatience):
			return fmt.Errorf("%s is running: Kill it first", p)
		}
	}
	if err := p.stop(); err != nil {
		return err
	}
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		if err := p.launch(clockAhead); !errors.Is(err, syscall.EADDRINUSE) || time.Since(began) > portPatience {
			return err
		}
	}
}

func (p *process) launch(clockAhead time.Duration) error {
	ready := make(chan func(time.Duration), 1)
	ctx := guest.With(context.Background(), &guest.Host{
		Log: &p.log, State: p.state, ClockAhead: clockAhead,
		Ready: func(advanceClock func(time.Duration)) { ready <- advanceClock },
	})
	ctx, p.cancel = context.WithCancel(ctx)
	p.ended = make(chan struct{})
	go pprof.Do(ctx, pprof.Labels(goroutineLabel, p.addr), func(ctx context.Context) {
		defer close(p.ended)
		p.failure = p.run(ctx)
	})
	select {
	case p.advanceClock = <-ready:
		return nil
	case <-p.ended:
		return p.stop()
	}
}

func (p *process) kill() error {
	if !p.running() {
		return fmt.Errorf("%s is not running", p)
	}
	fmt.Fprintln(&p.log, "killed by the test")
	return p.stop()
}

// stop ends the latest run, if it has not ended, and returns its failure once.
func (p *process) stop() error {
	if p.ended == nil {
		return nil
	}
	p.cancel()
	<-p.ended
	failure := p.failure
	p.ended, p.failure, p.advanceClock = nil, nil, nil
	if failure != nil {
		return fmt.Errorf("%s: %w", p, failure)
	}
	return nil
}

// awaitGoroutines waits for what memberlist and Raft leave running when they are shut down,
// such as a probe that has yet to time out. A test that looks for leaks would find those.
func awaitGoroutines(stopped []*process) (ended bool) {
	for began, pause := time.Now(), time.Millisecond; time.Since(began) < goroutinePatience; pause = min(2*pause, 50*time.Millisecond) {
		var profile strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // A Builder takes everything.
		if !slices.ContainsFunc(stopped, func(p *process) bool {
			return strings.Contains(profile.String(), fmt.Sprintf("%q:%q", goroutineLabel, p.addr))
		}) {
			return true
		}
		time.Sleep(pause)
	}
	return false
}
