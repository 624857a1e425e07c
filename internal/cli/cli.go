// Package cli is the holdfast command: a file for each subcommand.
package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/holdfast-kv/holdfast/internal/base/version"
)

// The exit codes.
const (
	exitFailed = 1
	exitUsage  = 2
	// exitIncomplete is for a backup that is kept, but has gaps or warnings.
	exitIncomplete = 3
)

// streams are where a subcommand talks to its user.
type streams struct {
	in          io.Reader
	out         io.Writer
	interactive bool
}

// confirm asks before a change, unless --yes has answered.
func (s streams) confirm(ctx context.Context, yes bool) error {
	if yes {
		return nil
	}
	if !s.interactive {
		return usageError{errors.New("nothing was changed: there is no terminal to ask on, so add --yes")}
	}
	s.printf("Go ahead? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(s.in).ReadString('\n') // The end of input is a no.
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was changed")
}

// A usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// An exitCode ends the command with an error that has been reported already.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprint("exit status ", int(e)) }

// Main runs the command, and returns its exit code.
func Main(args []string) int {
	std := streams{in: os.Stdin, out: os.Stdout, interactive: term.IsTerminal(int(os.Stdin.Fd()))}
	started := false
	root := &cobra.Command{
		Use:              "holdfast",
		Short:            "Run and operate Holdfast, a Redis-compatible store that keeps acknowledged writes",
		Version:          version.Holdfast,
		SilenceUsage:     true,
		SilenceErrors:    true,
		PersistentPreRun: func(*cobra.Command, []string) { started = true },
	}
	root.AddCommand(newUp(std), newCreate(std), newStatus(std), newFailover(std), newCheckFile(std), newNode(), newSentinel(), newProxy())
	root.AddCommand(newCheck(std), newAddNode(std), newRemoveNode(std), newReshard(std), newRebalance(std), newJobs(std), newConvert(std))
	root.AddCommand(newEvents(std), newSentinels(std), newRecover(std), newConfig(std), newKeys(std))
	root.AddCommand(newAcknowledgeLoss(std), newReplaceShard(std))
	root.AddCommand(newBackup(std), newRestore(std), newArchive(std), newPromote(std), newImport(std))
	root.SetArgs(args)
	command, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	printError(err)
	if _, ok := errors.AsType[usageError](err); ok || !started {
		fmt.Fprintf(os.Stderr, "See: %s --help\n", command.CommandPath())
		return exitUsage
	}
	return exitFailed
}

// interruptible gives a subcommand a context that ends on SIGINT, SIGTERM or SIGHUP.
func interruptible(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		return run(ctx, args)
	}
}
