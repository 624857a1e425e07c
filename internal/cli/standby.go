package cli

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/move/archive"
	"github.com/holdfast-kv/holdfast/internal/move/replay"
	"github.com/holdfast-kv/holdfast/internal/move/standby"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file has restore --follow.

var errIsStandby = errors.New("is a standby, and takes writes only from its archive")

func refuseStandby(group *topology.Group) error {
	if standby.StateOf(group) == config.NoStandby {
		return nil
	}
	return fmt.Errorf("group %q %w\nUse another group, or first run: holdfast promote", group.Name, errIsStandby)
}

// steadyAndOpen is steadyFor that refuses a standby.
func (g *remoteGroup) steadyAndOpen(ctx context.Context, needed slots.Set) (group transfer.Group, keys int64, err error) {
	if group, keys, err = g.steadyFor(ctx, needed); err == nil {
		err = refuseStandby(group.Group)
	}
	return group, keys, err
}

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

// setStandby returns standby.ErrNoStandby, and changes nothing, unless the group is in one of the two states.
func (g *remoteGroup) setStandby(ctx context.Context, from, to config.Standby) error {
	group, err := g.latest(ctx)
	if err != nil {
		return err
	}
	_, err = g.share(ctx, group, func(shared *topology.Shared) error {
		if now := standby.StateOf(&topology.Group{Shared: *shared}); now != from && now != to {
			return standby.ErrNoStandby
		}
		shared.Settings[config.StandbySetting] = string(to)
		return nil
	})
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
		err = r.resumeStandby(ctx, a, follower)
	default:
		if err = r.beginStandby(ctx, a, follower); errors.Is(err, errIsStandby) {
			return r.follow(ctx, a) // Another follower was quicker.
		}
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

func (r *restoreRun) resumeStandby(ctx context.Context, a *archive.Archive, follower *standby.Follower) error {
	// A group that cannot answer now is asked again by the follower.
	if group, _, err := r.steady(ctx); err == nil {
		if progress, _, err := standby.Inspect(ctx, group); err == nil && follower.CheckArchive(progress) != nil {
			return follower.CheckArchive(progress)
		}
	}
	r.plan("Go on keeping group %q a standby of %s.", r.Name, a)
	// Nothing new is asked for, and a service that restarts has no terminal.
	r.yes = true
	return r.approve(ctx)
}

func (r *restoreRun) errNotEmpty() error {
	return fmt.Errorf("group %q has keys\nA standby must begin empty", r.Name)
}

func (r *restoreRun) emptyGroup(ctx context.Context) (transfer.Group, error) {
	group, own, err := r.steadyAndOpen(ctx, r.options.Slots)
	if err == nil && own > 0 {
		err = r.errNotEmpty()
	}
	return group, err
}

func (r *restoreRun) beginStandby(ctx context.Context, a *archive.Archive, follower *standby.Follower) error {
	_, err := r.emptyGroup(ctx)
	if err == nil {
		err = awaitTime(ctx, a, 1, r.options.Slots, r.Timeout)
	}
	if err == nil {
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
	}
	for {
		group, err := r.emptyGroup(ctx)
		if err == nil {
			err = follower.Begin(ctx, group)
		}
		if err == nil {
			return r.closeToWrites(ctx)
		} else if !errors.Is(err, replay.ErrOvertaken) {
			return err
		}
		wakeup.Sleep(ctx, rand.N(10*pollInterval)) // Two that begin at once turn each other away.
	}
}

func (r *restoreRun) closeToWrites(ctx context.Context) error {
	if err := r.setStandby(ctx, config.NoStandby, config.Following); err != nil {
		return err
	}
	// The first copy would delete what a client has written meanwhile. Another follower may have begun that copy.
	group, own, err := r.steady(ctx)
	if err != nil || own == 0 {
		return err
	}
	if progress, _, err := standby.Inspect(ctx, group); err != nil || progress.Step > 0 {
		return err
	}
	return errors.Join(r.errNotEmpty(), r.setStandby(ctx, config.Following, config.NoStandby), standby.Release(ctx, group))
}
