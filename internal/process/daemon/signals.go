package daemon

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
)

type hangupsKey struct{}

// UntilStopped returns a context that ends on SIGINT or SIGTERM. SIGHUP goes to the log
// that is opened with it, and a write to a standard output that nobody reads merely fails.
// Go itself passes over SIGUSR1 and the like.
func UntilStopped(ctx context.Context) (_ context.Context, stop func()) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE)
	stops := make(chan os.Signal, 1)
	signal.Notify(stops, os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, hangupsKey{}, hangups))
	go func() {
		select {
		case received := <-stops:
			cancel(stoppedBy{received})
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(stops)
		cancel(nil)
	}
}

type stoppedBy struct{ os.Signal }

func (s stoppedBy) Error() string { return s.String() + " signal received" }
func (stoppedBy) Unwrap() error   { return context.Canceled }

// Interrupted reports whether it was SIGINT that ended a context.
func Interrupted(ctx context.Context) bool {
	return errors.Is(context.Cause(ctx), stoppedBy{os.Interrupt})
}

// hangups returns nil in a program that handles signals itself.
func hangups(ctx context.Context) <-chan os.Signal {
	signals, _ := ctx.Value(hangupsKey{}).(chan os.Signal)
	return signals
}
