package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/cli/operate"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// A view is one run of a subcommand on a group.
type view struct {
	streams
	*remoteGroup
	args   []string
	asJSON bool
}

// viewCommand gives a subcommand the flags that name a group, and --json.
func viewCommand(std streams, command *cobra.Command, run func(context.Context, *view) error) *cobra.Command {
	var flags groupFlags
	v := &view{streams: std}
	flags.addTo(command)
	command.Flags().BoolVar(&v.asJSON, "json", false, "print JSON")
	command.RunE = interruptible(func(ctx context.Context, args []string) (err error) {
		if v.remoteGroup, err = flags.connect(); err != nil {
			return err
		}
		defer v.Close()
		v.args = args
		return run(ctx, v)
	})
	return command
}

// A change is one run of a subcommand that changes something: it plans, asks and acts.
type change struct {
	*view
	yes     bool
	outcome outcome
}

// An outcome is what a change prints with --json. Its fields are a promise to scripts.
type outcome struct {
	Plan   []string `json:"plan"`
	DryRun bool     `json:"dry_run"`
	// Changed is false after a dry run, and when there was nothing to do.
	Changed bool           `json:"changed"`
	Result  string         `json:"result,omitempty"`
	Job     topology.JobID `json:"job,omitempty"`
	// SplitScripts are those whose keys a move would put on different shards.
	SplitScripts []splitScript `json:"split_scripts,omitempty"`
}

var errDryRun = errors.New("dry run")

// changeCommand is viewCommand with --yes and --dry-run. With --json, the text for people goes to stderr.
func changeCommand(std streams, command *cobra.Command, run func(context.Context, *change) error) *cobra.Command {
	c := &change{outcome: outcome{Plan: []string{}}}
	command.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask")
	command.Flags().BoolVar(&c.outcome.DryRun, "dry-run", false, "print the plan, and change nothing")
	return viewCommand(std, command, func(ctx context.Context, v *view) error {
		if c.view = v; v.asJSON {
			v.out = os.Stderr
		}
		err := run(ctx, c)
		if errors.Is(err, errDryRun) {
			err = c.done("Nothing was changed.")
		}
		if err != nil || !v.asJSON {
			return err
		}
		return std.printJSON(c.outcome)
	})
}

// plan adds a line to what the change is going to do.
func (c *change) plan(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	c.outcome.Plan = append(c.outcome.Plan, line)
	c.printf("%s\n", line)
}

// approve returns nil if the plan is to be carried out. Its caller returns any other result.
func (c *change) approve(ctx context.Context) error {
	if c.outcome.DryRun {
		return errDryRun
	}
	err := c.confirm(ctx, c.yes)
	c.outcome.Changed = err == nil
	return err
}

// done states the result.
func (c *change) done(format string, args ...any) error {
	c.outcome.Result = fmt.Sprintf(format, args...)
	c.printf("%s\n", c.outcome.Result)
	return nil
}

func (c *change) edit(ctx context.Context, req message.EditRequest) (*topology.Group, error) {
	req.Group = c.Name
	return operate.Ask(ctx, &c.Group, c.Timeout, control.Edit, req)
}
