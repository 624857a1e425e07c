package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/quoted"
	"github.com/holdfast-kv/holdfast/internal/move/archive"
	"github.com/holdfast-kv/holdfast/internal/move/standby"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/process/health"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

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
	command.Flags().BoolVar(&acceptLoss, "accept-data-loss", false, "go on with what the standby has if the archive cannot be read, or has writes that the standby cannot take")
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
		if err := p.checkMemory(ctx); err != nil {
			return err
		}
		a, err := p.open(ctx, key)
		if err == nil {
			c.plan("Bring group %q to the last time in %s, and open it to writes.", c.Name, a)
			p.follower = c.newFollower(a, !keysOnly)
		} else if err := p.without(fmt.Errorf("the archive cannot be read: %w", err)); err != nil {
			return err
		}
		if err := c.approve(ctx); err != nil {
			return err
		}
		if err = p.carryOut(ctx); errors.Is(err, standby.ErrNoStandby) {
			return c.done("Group %q has been promoted meanwhile, and takes writes.", c.Name)
		}
		return err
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

// checkMemory is needed because a standby takes all that the other group has, whatever its own maxmemory.
func (p *promotion) checkMemory(ctx context.Context) error {
	for i := range p.group.Shards {
		room, err := p.roomOf(ctx, p.group.Group, &p.group.Shards[i])
		if err != nil {
			return err
		}
		over := fmt.Sprintf("%d holds %s, and %s takes %s", room.shard, health.ByteSize(room.used), room.smallest, health.ByteSize(room.capacity))
		switch {
		case room.capacity == 0 || room.used <= room.capacity+room.capacity/marginShare:
		case !room.evicts:
			p.plan("Shard %s, so it may refuse writes.", over)
		case p.acceptLoss:
			p.plan("Shard %s, so it will evict keys.", over)
		default:
			return fmt.Errorf("shard %s, so it would evict keys\nRaise maxmemory, or add --accept-data-loss", over)
		}
	}
	return nil
}

func (p *promotion) open(ctx context.Context, key keyFlag) (*archive.Archive, error) {
	address := p.progress.Source
	if len(p.args) > 0 {
		address = p.args[0]
	} else if address == "" {
		return nil, errors.New("the group does not know its archive: name it")
	}
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	p.printf("Reading %s, for at most %v.\n", quoted.Printable(address), p.Timeout)
	a, err := key.open(ctx, address)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("%s gave no answer within %v", address, p.Timeout)
	} else if err == nil && p.progress.Archive != "" && p.progress.Archive != a.ID {
		err = fmt.Errorf("%s is not the archive that the group has followed", a)
	}
	return a, err
}

// without plans to go on without the rest of the archive, if that is accepted.
func (p *promotion) without(cause error) error {
	has := fmt.Sprintf("every write before %v", p.progress.Reached())
	if p.progress.To == 0 || p.progress.Stale.Len() > 0 {
		has = "only a part of the keys, since it was being copied"
	} else if !p.whole {
		has = fmt.Sprintf("every write before %v and some later ones, perhaps half of a transaction", min(p.progress.From, p.progress.Reached()))
	}
	if !p.acceptLoss {
		return fmt.Errorf("%w\nThe standby has %s\nTo open it to writes as it is, add --accept-data-loss", cause, has)
	}
	p.plan("This is accepted: %v", cause)
	p.plan("Open group %q to writes as it is. It has %s.", p.Name, has)
	return nil
}

func (p *promotion) afterFailure(ctx context.Context, cause error) (err error) {
	if p.progress, p.whole, err = standby.Inspect(ctx, p.group); err != nil {
		return errors.Join(cause, err)
	}
	return p.without(cause)
}

// awaitArchive is for a planned switch, in which the other group's last writes are still on their way.
func (p *promotion) awaitArchive(ctx context.Context, a *archive.Archive, goal timeline.Time) error {
	if err := a.Refresh(ctx); err != nil {
		return err
	}
	reach := func(need archive.Need) timeline.Time {
		return a.Catalog().Latest(archive.Never, archive.AllSlots(), need)
	}
	for deadline := time.Now().Add(p.Timeout); ; {
		before := reach(archive.LogOnly)
		if err := awaitTime(ctx, a, goal, archive.AllSlots(), liveArchive); err != nil || reach(archive.Whole) >= goal || reach(archive.LogOnly) == before {
			return err
		} else if time.Now().After(deadline) {
			return fmt.Errorf("the archiver of %s is still catching up, and has come to %v", a, reach(archive.Whole))
		}
	}
}

// takeTheRest returns the time before which the group has every write.
func (p *promotion) takeTheRest(ctx context.Context, began timeline.Time) (reached timeline.Time, err error) {
	a := p.follower.Archive
	late := p.awaitArchive(ctx, a, began)
	if reached, err = p.follower.Finish(ctx, p.Timeout); err != nil || late != nil {
		return 0, cmp.Or(err, late)
	}
	remarks, err := describeStragglers(ctx, a, reached)
	if len(remarks) > 0 {
		err = errors.New("the standby cannot take all that the archive has\n" + remarks[0])
	}
	return reached, err
}

func (p *promotion) carryOut(ctx context.Context) error {
	began := timeline.At(time.Now())
	if err := p.setStandby(ctx, config.Following, config.Promoting); err != nil {
		return err
	}
	result := fmt.Sprintf("Group %q takes writes.", p.Name)
	if p.follower != nil {
		if reached, err := p.takeTheRest(ctx, began); err == nil {
			result += fmt.Sprintf(" It has every write before %v.", reached)
		} else if errors.Is(err, standby.ErrNoStandby) {
			return err
		} else if err = p.afterFailure(ctx, err); err != nil {
			return fmt.Errorf("%w\nOr run holdfast promote again. Until then nothing follows the archive", err)
		}
	}
	group, _, err := p.steady(ctx)
	if err == nil {
		err = standby.Fence(ctx, group)
	}
	if err == nil {
		err = p.setStandby(ctx, config.Promoting, config.NoStandby)
	}
	if err != nil {
		return errors.New(err.Error() + "\nRun holdfast promote again")
	}
	_ = standby.Release(ctx, group) // Bookmarks that stay do no harm.
	return p.done("%s", result)
}
