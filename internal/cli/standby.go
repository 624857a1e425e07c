package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/move/archive"
	"github.com/holdfast-kv/holdfast/internal/move/standby"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

// This file has restore --follow and promote.

func (g *remoteGroup) newFollower(a *archive.Archive, follows bool) *standby.Follower {
	source := a.String()
	if absolute, err := filepath.Abs(source); err == nil && !strings.Contains(source, "://") {
		source = absolute
	}
	target := func(ctx context.Context) (transfer.Group, error) {
		group, _, err := g.steady(ctx)
		return group, err
	}
	adopt := func(ctx context.Context, shared topology.Shared, libraries [][]byte) error {
		ctx, cancel := context.WithTimeout(ctx, g.Timeout)
		defer cancel()
		group, err := target(ctx)
		if err == nil {
			err = group.SetLibraries(ctx, g.Sentinels, libraries)
		}
		if err == nil && follows {
			_, err = g.bequeath(ctx, shared, true)
		}
		return err
	}
	return standby.New(standby.Config{Archive: a, Source: source, Target: target, Latest: g.latest, Adopt: adopt, Logger: newLogger()})
}

func (g *remoteGroup) setStandby(ctx context.Context, group *topology.Group, state config.Standby) error {
	_, err := g.share(ctx, group, func(shared *topology.Shared) { shared.Settings[config.StandbySetting] = string(state) })
	return err
}

// follow makes the group a standby, or goes on with one.
func (r *restoreRun) follow(ctx context.Context, a *archive.Archive) error {
	status, err := r.created(ctx)
	if err != nil {
		return err
	} else if status.Group.ID == a.GroupID {
		return fmt.Errorf("%s is the archive of this very group\nPoint --sentinels at the group that is to be its standby", a)
	}
	follower := r.newFollower(a, !r.flags.keysOnly)
	switch standby.StateOf(status.Group) {
	case config.Promoting:
		return fmt.Errorf("group %q is being promoted\nFinish that with: holdfast promote", r.Name)
	case config.Following:
		r.plan("Go on keeping group %q a standby of %s.", r.Name, a)
		// Nothing new is asked for, and a service that restarts has no terminal.
		r.yes = true
		err = r.approve(ctx)
	default:
		err = r.beginStandby(ctx, a, follower)
	}
	if err != nil {
		return err
	}
	ctx, stop := untilStopped(ctx)
	var reporting sync.WaitGroup
	defer reporting.Wait()
	defer stop()
	reporting.Go(func() { r.keepReporting(ctx, follower.Source, follower.Describe) })
	switch err := follower.Run(ctx); {
	case errors.Is(err, standby.ErrNoStandby):
		return r.done("Group %q is promoted, or about to be, and follows no longer.", r.Name)
	case err != nil:
		return err
	}
	return r.done("Stopped. Group %q is still a standby: run this again to go on, or holdfast promote to open it to writes.", r.Name)
}

func (r *restoreRun) beginStandby(ctx context.Context, a *archive.Archive, follower *standby.Follower) (err error) {
	errNotEmpty := fmt.Errorf("group %q has keys\nA standby must begin empty", r.Name)
	group, own, err := r.steady(ctx)
	if err != nil {
		return err
	} else if own > 0 {
		return errNotEmpty
	}
	if err = awaitTime(ctx, a, 1, r.options.Slots, r.Timeout); err == nil {
		r.source, err = r.openArchive(ctx, a)
	}
	if err == nil {
		err = r.prepare(ctx)
	}
	if err != nil {
		return err
	}
	r.plan("Then keep it a few seconds behind %s, and closed to writes until holdfast promote.", a)
	if err := r.approve(ctx); err != nil {
		return err
	} else if err := follower.Begin(ctx, group); err != nil {
		return err
	} else if err := r.setStandby(ctx, group.Group, config.Following); err != nil {
		return err
	}
	// The first copy would delete what a client has written meanwhile.
	if group, own, err = r.steady(ctx); err == nil && own > 0 {
		return errors.Join(errNotEmpty, r.setStandby(ctx, group.Group, config.NoStandby), standby.Release(ctx, group))
	}
	return err
}

func newPromote(std streams) *cobra.Command {
	var key keyFlag
	var acceptLoss, keysOnly bool
	command := &cobra.Command{
		Use:   "promote [DEST]",
		Short: "Open a standby to writes",
		Long: "Open a standby to writes.\n" +
			"It first stops the standby's follower, and takes the rest of the archive. DEST is needed only if that has moved.",
		Example: "  holdfast promote",
		Args:    cobra.MaximumNArgs(1),
	}
	key.addTo(command)
	command.Flags().BoolVar(&acceptLoss, "accept-data-loss", false, "go on with what the standby has if the archive cannot be read")
	command.Flags().BoolVar(&keysOnly, "keys-only", false, "take no users and no settings from the archive")
	return changeCommand(std, command, func(ctx context.Context, c *change) error {
		group, _, err := c.steady(ctx)
		if err != nil {
			return err
		} else if standby.StateOf(group.Group) == config.NoStandby {
			return c.done("Group %q is no standby, and takes writes already.", c.Name)
		}
		p := promotion{change: c, group: group, acceptLoss: acceptLoss}
		if p.progress, p.whole, err = standby.Inspect(ctx, group); err != nil {
			return err
		}
		a, err := p.open(ctx, key)
		if err == nil {
			c.plan("Bring group %q to the last time in %s, and open it to writes.", c.Name, a)
			p.follower = c.newFollower(a, !keysOnly)
		} else if err := p.without(err); err != nil {
			return err
		}
		if err := c.approve(ctx); err != nil {
			return err
		}
		return p.carryOut(ctx)
	})
}

type promotion struct {
	*change
	group      transfer.Group
	acceptLoss bool
	progress   standby.Progress
	whole      bool
	// follower is nil without an archive.
	follower *standby.Follower
}

func (p *promotion) open(ctx context.Context, key keyFlag) (*archive.Archive, error) {
	address := p.progress.Source
	if len(p.args) > 0 {
		address = p.args[0]
	} else if address == "" {
		return nil, errors.New("the group does not know its archive: name it")
	}
	a, err := key.open(ctx, address)
	if err == nil && p.progress.Archive != "" && p.progress.Archive != a.ID {
		err = fmt.Errorf("%s is not the archive that the group has followed", a)
	}
	return a, err
}

// without plans to go on without the archive, if that is accepted.
func (p *promotion) without(cause error) error {
	has := fmt.Sprintf("every write before %v", p.progress.To)
	if p.progress.To == 0 || p.progress.Stale.Len() > 0 {
		has = "only a part of the keys, since it was being copied"
	} else if !p.whole {
		has = fmt.Sprintf("every write before %v and some later ones, perhaps half of a transaction", p.progress.From)
	}
	if !p.acceptLoss {
		return fmt.Errorf("%w\nThe standby has %s\nTo open it to writes as it is, add --accept-data-loss", cause, has)
	}
	p.plan("The archive cannot be read: %v.", cause)
	p.plan("Open group %q to writes as it is. It has %s.", p.Name, has)
	return nil
}

func (p *promotion) afterFailure(ctx context.Context, cause error) (err error) {
	if p.progress, p.whole, err = standby.Inspect(ctx, p.group); err != nil {
		return errors.Join(cause, err)
	}
	return p.without(cause)
}

func (p *promotion) carryOut(ctx context.Context) error {
	began := timeline.At(time.Now())
	if err := p.setStandby(ctx, p.group.Group, config.Promoting); err != nil {
		return err
	}
	result := fmt.Sprintf("Group %q takes writes.", p.Name)
	if p.follower != nil {
		// In a planned switch, the other group's last writes are still on their way.
		err := awaitTime(ctx, p.follower.Archive, began, archive.AllSlots(), liveArchive)
		var reached timeline.Time
		if err == nil {
			reached, err = p.follower.Finish(ctx, p.Timeout)
		}
		if err == nil {
			result += fmt.Sprintf(" It has every write before %v.", reached)
		} else if err = p.afterFailure(ctx, err); err != nil {
			return fmt.Errorf("%w\nOr run holdfast promote again. Until then nothing follows the archive", err)
		}
	}
	group, _, err := p.steady(ctx)
	if err == nil {
		err = standby.Fence(ctx, group)
	}
	if err == nil {
		err = p.setStandby(ctx, group.Group, config.NoStandby)
	}
	if err != nil {
		return fmt.Errorf("%w\nRun holdfast promote again", err)
	}
	_ = standby.Release(ctx, group) // Bookmarks that stay do no harm.
	return p.done("%s", result)
}
