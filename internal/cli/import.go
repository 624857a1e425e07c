package cli

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/transfer"
)

// lagInterval is how often an import that follows looks how far behind it is.
const lagInterval = time.Second

type importOptions struct {
	from   string
	login  loginFlags
	follow bool
	merge  mergeFlag
}

func newImport(std streams) *cobra.Command {
	var options importOptions
	command := &cobra.Command{
		Use:   "import --from HOST:PORT",
		Short: "Copy the data of a live Redis or Valkey, single or clustered",
		Long: "Copy the data of a live Redis or Valkey, single or clustered.\n" +
			"It reads each master as a replica would. With --follow it goes on until it is interrupted,\n" +
			"then takes all that the source has written by that time, and exits with 0.",
		Example: "  holdfast import --from 10.0.0.9:6379\n  holdfast import --from 10.0.0.9:7000 --follow",
		Args:    cobra.NoArgs,
	}
	flags := command.Flags()
	flags.StringVar(&options.from, "from", "", "the server, or any node of the cluster")
	options.login.addTo(command)
	flags.BoolVar(&options.follow, "follow", false, "keep applying the source's writes until interrupted")
	options.merge.addTo(command)
	return changeCommand(std, command, func(ctx context.Context, c *change) error {
		if _, _, err := net.SplitHostPort(options.from); err != nil {
			return usagef("name the source: --from host:port")
		}
		return runImport(ctx, c, options)
	})
}

func runImport(ctx context.Context, c *change, options importOptions) error {
	login, err := options.login.login()
	if err != nil {
		return err
	}
	group, keys, err := c.steady(ctx)
	if err != nil {
		return err
	}
	source, err := transfer.Discover(ctx, options.from, login)
	if err != nil {
		return err
	}
	if err := source.Fits(group); err != nil {
		return err
	}
	for _, server := range source.Servers {
		c.plan("Copy %s from %q into group %q.", plural(int(server.Keys), "key"), server.Addr, group.Name)
	}
	if err := options.merge.plan(c, keys); err != nil {
		return err
	}
	if err := c.approve(ctx); err != nil {
		return err
	}
	run := importRun{change: c, group: group, source: source, Import: transfer.NewImport(source, keys > 0)}
	if err := run.carryOut(ctx, options.follow); err != nil {
		return errPartial(err)
	}
	return c.done("Imported %s, and the writes since.", plural(int(run.Copied.Load()), "key"))
}

type importRun struct {
	*change
	*transfer.Import
	group  transfer.Group
	source *transfer.Source
}

// carryOut takes an interruption as a failure during the copy, and as the end of following after it.
func (r importRun) carryOut(interrupted context.Context, follow bool) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(interrupted))
	var failure error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		failure = r.Run(ctx, r.group)
	}()
	defer func() {
		cancel()
		<-ended
	}()

	stop := countKeys(r.streams, "Copied", r.source.Keys(), &r.Copied)
	select {
	case <-r.Following():
		stop()
	case <-ended:
		stop()
		return failure
	case <-interrupted.Done():
		stop()
		return errors.New("interrupted")
	}
	if follow {
		if err := r.copyLibraries(ctx); err != nil {
			return err
		}
		r.printf("Following. To switch over, stop the source's writers, and interrupt this command.\n")
		r.showLag(interrupted, ended)
	}
	r.Finish()
	if <-ended; failure != nil {
		return failure
	}
	return r.copyLibraries(ctx)
}

func (r importRun) copyLibraries(ctx context.Context) error {
	libraries, err := r.source.Libraries(ctx)
	if err != nil {
		return err
	}
	return r.addLibraries(ctx, r.group, libraries)
}

func (r importRun) showLag(ctx context.Context, ended <-chan struct{}) {
	for shown := int64(-1); ; {
		select {
		case <-ctx.Done():
			return
		case <-ended:
			return
		case <-time.After(lagInterval):
		}
		if lag, err := r.Lag(ctx); err == nil && lag != shown {
			r.printf("%s behind.\n", plural(int(lag), "byte"))
			shown = lag
		}
	}
}
