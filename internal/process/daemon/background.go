package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/holdfast-kv/holdfast/internal/base/config"
)

// A Go program cannot fork, so daemonize starts it again. The second process finds
// backgroundVariable set, and writes readyWord or else its error to the descriptor starterPipe.
const (
	backgroundVariable = "HOLDFAST_IN_BACKGROUND"
	starterPipe        = 3
	readyWord          = "ready"
)

// A starter is the process that waits for this one to serve.
type starter struct{ pipe *os.File }

type starterKey struct{}

func starterOf(ctx context.Context) *starter {
	s, _ := ctx.Value(starterKey{}).(*starter)
	return s
}

func withStarter(ctx context.Context) context.Context {
	if os.Getenv(backgroundVariable) == "" {
		return ctx
	}
	return context.WithValue(ctx, starterKey{}, &starter{os.NewFile(starterPipe, "starter")})
}

// report gives the starter the outcome of the start. Only the first report arrives.
func (s *starter) report(failure error) {
	outcome := readyWord
	if failure != nil {
		outcome = failure.Error()
	}
	_, _ = s.pipe.WriteString(outcome) // The starter may be gone.
	_ = s.pipe.Close()
}

// leavesForeground does not hold where the end of this process would be that of its unit or container.
func leavesForeground(ctx context.Context, settings *config.Common) bool {
	return settings.Process.Daemonize && starterOf(ctx) == nil && settings.Process.Supervisor() == "no" && os.Getpid() != 1
}

// startInBackground returns once the same program serves in a session of its own, or has failed to.
func startInBackground(ctx context.Context, settings *config.Common) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	outcome, pipe, err := os.Pipe()
	if err != nil {
		return err
	}
	defer outcome.Close()
	defer pipe.Close()
	child := &exec.Cmd{
		Path: program, Args: os.Args, Env: append(os.Environ(), backgroundVariable+"=1"),
		Stdin: strings.NewReader(settings.Stdin), ExtraFiles: []*os.File{pipe}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if settings.LogFile != "" {
		// A crash is then on record too.
		log := &logFile{path: settings.LogFile}
		if log.follow() == nil {
			defer log.file.Close()
			child.Stderr = log.file
		}
	}
	if err := child.Start(); err != nil {
		return err
	}
	_ = pipe.Close()
	defer context.AfterFunc(ctx, func() { _ = child.Process.Signal(syscall.SIGTERM) })()
	said, err := io.ReadAll(outcome)
	if err != nil || string(said) == readyWord {
		return err
	}
	if _ = child.Wait(); len(said) == 0 {
		return fmt.Errorf("it ended before it was ready: %v", child.ProcessState)
	}
	return errors.New(string(said))
}
