package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/move/importer"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
)

const (
	// lagInterval is how often an import that follows looks how far behind it is.
	lagInterval     = time.Second
	defaultRetryFor = 5 * time.Minute
)

type importOptions struct {
	from                 string
	login                loginFlags
	follow, scan, recopy bool
	verify, verifyOnly   bool
	abandon              bool
	retryFor             time.Duration
	merge                mergeFlag
}

func newImport(std streams) *cobra.Command {
	var options importOptions
	command := &cobra.Command{
		Use:   "import --from HOST:PORT",
		Short: "Copy the data of a live Redis or Valkey, single or clustered",
		Long: "Copy the data of a live Redis or Valkey, single or clustered.\n" +
			"It reads each master as a replica would. With --follow it goes on until it is interrupted,\n" +
			"and exits with 0 once the source's writers have stopped and the group has all that they wrote.\n" +
			"It goes on by itself after a break on either side. If it has stopped, run it again to resume.",
		Example: "  holdfast import --from 10.0.0.9:6379 --dry-run\n  holdfast import --from 10.0.0.9:7000 --follow --verify",
		Args:    cobra.NoArgs,
	}
	flags := command.Flags()
	flags.StringVar(&options.from, "from", "", "the server, or any node of the cluster")
	options.login.addTo(command)
	flags.BoolVar(&options.follow, "follow", false, "keep applying the source's writes until interrupted")
	flags.BoolVar(&options.scan, "scan", false, "copy by SCAN and DUMP, even if the source allows PSYNC")
	flags.BoolVar(&options.verify, "verify", false, "compare the group with the source at the end")
	flags.BoolVar(&options.verifyOnly, "verify-only", false, "only compare the group with the source")
	flags.DurationVar(&options.retryFor, "retry-for", defaultRetryFor, "how long to try again after a break")
	flags.BoolVar(&options.recopy, "recopy", false, "replace what an unfinished import has copied with what the source has now")
	flags.BoolVar(&options.abandon, "abandon", false, "give up an unfinished import, and keep its keys")
	options.merge.addTo(command)
	return changeCommand(std, command, func(ctx context.Context, c *change) error {
		if err := options.check(); err != nil {
			return err
		} else if options.abandon {
			return abandonImport(ctx, c)
		}
		return (&importRun{change: c, importOptions: options}).run(ctx)
	})
}

func (o importOptions) check() error {
	copies := o.follow || o.scan || o.recopy
	switch _, _, err := net.SplitHostPort(o.from); {
	case o.abandon && (copies || o.verify || o.verifyOnly), o.verifyOnly && copies:
		return usagef("--abandon and --verify-only copy nothing, and go with no flag that says how to")
	case err != nil && !o.abandon:
		return usagef("name the source: --from host:port")
	case o.scan && o.follow:
		return usagef("--scan takes no log, so it cannot --follow")
	}
	return nil
}

func abandonImport(ctx context.Context, c *change) error {
	group, keys, err := c.steady(ctx)
	if err != nil {
		return err
	}
	if earlier, err := importer.FindEarlier(ctx, group); err != nil {
		return err
	} else if !earlier.Found() {
		return c.done("Group %q has no unfinished import.", group.Name)
	}
	c.plan("Give up the unfinished import into group %q, which keeps its %s.", group.Name, plural(int(keys), "key"))
	if err := c.approve(ctx); err != nil {
		return err
	} else if err := importer.Abandon(ctx, group); err != nil {
		return err
	}
	return c.done("The import is given up. Keys expire, and are evicted, as usual.")
}

type importRun struct {
	*change
	importOptions
	group  transfer.Group
	source *importer.Source
	job    *importer.Import

	printing sync.Mutex // keeps the lines of report whole
}

func (r *importRun) run(ctx context.Context) error {
	login, err := r.login.login()
	if err != nil {
		return err
	}
	var keys int64
	if r.group, keys, err = r.steady(ctx); err != nil {
		return err
	} else if r.source, err = importer.Discover(ctx, r.from, login); err != nil {
		return err
	} else if err := r.source.CheckApart(r.group); err != nil {
		return err
	}
	if r.verifyOnly {
		verified, err := r.compare(ctx, r.source, r.group, !bool(r.merge))
		if err != nil {
			return err
		}
		return r.done("%s", verified)
	}
	if err := r.prepare(ctx, keys); err != nil {
		return err
	} else if err := r.carryOut(ctx); err != nil {
		return r.errUnfinished(err)
	}
	result := fmt.Sprintf("Imported %s, and the writes since.", plural(int(r.job.Copied.Load()), "key"))
	if r.scan {
		result = fmt.Sprintf("Imported %s by a scan.", plural(int(r.job.Copied.Load()), "key"))
	}
	if r.verify {
		// The signal that ended the following has ended ctx.
		ctx, stop := signal.NotifyContext(context.WithoutCancel(ctx), os.Interrupt, syscall.SIGTERM)
		defer stop()
		verified, err := r.compare(ctx, r.job.Source(), r.job.Group(ctx), !r.job.KeepsOthers)
		if err != nil {
			return err
		}
		result += " " + verified
	}
	return r.done("%s", result)
}

// prepare plans the import into a group with so many keys, and makes the job once that is approved.
func (r *importRun) prepare(ctx context.Context, keys int64) error {
	if err := refuseStandby(r.group.Group); err != nil {
		return err
	}
	earlier, err := importer.FindEarlier(ctx, r.group)
	if err != nil {
		return err
	}
	for _, server := range r.source.Servers {
		r.plan("Copy %s from %q into group %q.", plural(int(server.Keys), "key"), server.Addr, r.group.Name)
	}
	resumes, keepsOthers := earlier.Found() && keys > 0, keys > 0 && bool(r.merge)
	if !resumes || earlier.Others || keepsOthers {
		if err := r.merge.plan(r.change, keys); err != nil {
			return err
		}
	}
	switch {
	case resumes && r.recopy && !keepsOthers:
		r.plan("Delete the %s that an unfinished import has left.", plural(int(keys), "key"))
	case resumes && !r.recopy:
		if err := earlier.Matches(r.source); err != nil {
			return err
		}
		r.plan("Go on with the import that has not finished. Where it cannot go on, copy afresh.")
	}
	if err := r.chooseMethod(ctx); err != nil {
		return err
	} else if err := r.survey(ctx, resumes, keepsOthers); err != nil {
		return err
	} else if err := r.approve(ctx); err != nil {
		return err
	}
	if earlier.Found() && !resumes {
		if err := importer.Abandon(ctx, r.group); err != nil {
			return err
		}
		earlier = new(importer.Earlier)
	}
	r.job = importer.New(r.source, r.group, earlier, importer.Options{
		Scan: r.scan, KeepsOthers: keepsOthers, Recopy: r.recopy, RetryFor: r.retryFor, Latest: r.latest, Report: r.report,
	})
	return nil
}

func (r *importRun) report(format string, args ...any) {
	r.printing.Lock()
	defer r.printing.Unlock()
	r.printf(format+"\n", args...)
}

func (r *importRun) errUnfinished(cause error) error {
	if !r.job.Wrote() {
		return fmt.Errorf("%w\nNo key was written", cause)
	}
	return fmt.Errorf("%w\nThe group may hold only a part of the data, so keep the source. To go on, run this command again\n"+
		"The group waits for that, and expires and evicts nothing, for up to %v. To give up now: holdfast import --abandon", cause, importer.HoldTime)
}

// carryOut takes SIGINT or SIGTERM as the end of following. Any other signal, or one at another
// time, is a failure: a terminal that closes says nothing of the source's writers.
func (r *importRun) carryOut(ctx context.Context) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)
	if err := context.Cause(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var failure error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		failure = r.job.Run(ctx)
	}()
	defer func() {
		cancel()
		<-ended
	}()

	stop := countKeys(r.streams, "Copied", r.source.Keys(), &r.job.Copied)
	select {
	case <-r.job.Following():
	case <-ended:
		if failure != nil {
			stop()
			return failure
		}
	case <-signals:
		stop()
		return errors.New("interrupted")
	}
	stop()
	var patience time.Duration
	if r.follow {
		if err := r.job.CopyLibraries(ctx, r.addLibraries); err != nil {
			return err
		}
		r.report("Following. To switch over, stop the source's writers, and interrupt this command.")
		if r.showLag(ctx, signals, ended) == syscall.SIGHUP {
			return errors.New("the terminal has closed (SIGHUP), so the source is no longer followed")
		}
		patience = r.Timeout
	}
	r.job.Finish(patience)
	for slow, asked := time.After(2*lagInterval), time.Now(); ; {
		select {
		case <-slow:
			r.report("Waiting for the source's writers to stop, and for the rest of its log.")
		case <-signals:
			// A wrapper such as sudo may pass on one that the terminal has sent too.
			if time.Since(asked) > lagInterval {
				return errors.New("interrupted")
			}
		case <-ended:
			if failure != nil {
				return failure
			} else if err := r.job.CopyLibraries(ctx, r.addLibraries); err != nil {
				return err
			}
			return r.job.Conclude(ctx)
		}
	}
}

// showLag returns the signal that ended it, or nil.
func (r *importRun) showLag(ctx context.Context, signals <-chan os.Signal, ended <-chan struct{}) os.Signal {
	ctx, cancel := context.WithCancel(ctx)
	var showing sync.WaitGroup
	defer showing.Wait()
	defer cancel()
	showing.Go(func() {
		for shown := ""; wakeup.Sleep(ctx, lagInterval); {
			lag, err := r.job.Lag(ctx)
			line := plural(int(lag), "byte") + " behind."
			if err != nil {
				line = fmt.Sprintf("Cannot tell how far behind: %v.", err)
			}
			if line != shown && ctx.Err() == nil {
				r.report("%s", line)
				shown = line
			}
		}
	})
	select {
	case received := <-signals:
		return received
	case <-ended:
		return nil
	}
}
