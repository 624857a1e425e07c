package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/version"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/move/archive"
	"github.com/holdfast-kv/holdfast/internal/move/archiver"
	"github.com/holdfast-kv/holdfast/internal/move/destination"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

const (
	day = 24 * time.Hour
	// archiveBacklog is what an archiver asks each node to keep, unless the group has a value.
	archiveBacklog = "1gb"
	// maxReportedProblemBytes leaves room for a report's other text.
	maxReportedProblemBytes = 512
)

func newArchive(std streams) *cobra.Command {
	var group groupFlags
	var key keyFlag
	keep, snapshotEvery := longDuration(7*day), longDuration(6*time.Hour)
	command := &cobra.Command{
		Use:   "archive DEST",
		Short: "Keep an archive from which the group can be restored to any moment",
		Long: "Keep an archive from which the group can be restored to any moment.\n" +
			"DEST is a directory or s3://bucket/prefix, which is empty or has this group's archive.\n" +
			"The command runs until SIGINT or SIGTERM, and a later run goes on where it has stopped.",
		Example: "  holdfast archive s3://backups/shop --keep 30d\n  holdfast archive list s3://backups/shop",
		Args:    cobra.ExactArgs(1),
	}
	group.addTo(command)
	key.addTo(command)
	command.Flags().Var(&keep, "keep", "how far back a restore can go, as in 30d or 12h")
	command.Flags().Var(&snapshotEvery, "snapshot-every", "how often to take snapshots, which bounds the log that a restore replays")
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx, stop := untilStopped(command.Context())
		defer stop()
		store, secret, err := key.withDestination(args[0])
		if err != nil {
			return err
		}
		g, err := group.connect()
		if err != nil {
			return err
		}
		defer g.Close()
		settings := archiver.Config{Dialer: g.dialer, Logger: newLogger(), Keep: time.Duration(keep), SnapshotEvery: time.Duration(snapshotEvery)}
		if err := g.archiveTo(ctx, store, secret, settings); ctx.Err() == nil {
			return err
		}
		return nil
	}
	command.AddCommand(newArchiveList(std), newArchiveVerify(std))
	return command
}

// untilStopped is for a command that runs for months, and must outlive its terminal.
func untilStopped(ctx context.Context) (context.Context, context.CancelFunc) {
	signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
	return signal.NotifyContext(context.WithoutCancel(ctx), os.Interrupt, syscall.SIGTERM)
}

func newLogger() *slog.Logger { return slog.New(slog.NewTextHandler(os.Stderr, nil)) }

func (g *remoteGroup) archiveTo(ctx context.Context, store destination.Store, key string, settings archiver.Config) error {
	status, err := g.awaitShards(ctx, settings.Logger)
	if err == nil {
		err = requireLevel(status)
	}
	if err == nil {
		settings.Archive, err = archive.Begin(ctx, store, key, status.Group)
	}
	if err != nil {
		return err
	}
	var newest atomic.Pointer[topology.Group]
	newest.Store(status.Group)
	settings.Group = newest.Load
	a := archiver.New(settings)

	var helpers sync.WaitGroup
	defer helpers.Wait()
	helping, stopHelping := context.WithCancel(context.WithoutCancel(ctx))
	defer stopHelping()
	helpers.Go(func() { g.keepReporting(helping, store.Path(""), a.Describe) })
	helpers.Go(func() { g.askForStamps(helping, status.Group, settings.Logger) })
	helpers.Go(func() {
		g.Sentinels.Watch(helping, "", status.Group, func(group *topology.Group) {
			newest.Store(group)
			g.Sentinels.SetVoters(group.Sentinels)
		})
	})
	a.Run(ctx)
	settings.Logger.Info("stopped", "reached", settings.Archive.Catalog().Latest(archive.Never, archive.AllSlots(), archive.Whole))
	return nil
}

// awaitShards needs no quorum. It waits for a group that is still being set up, but not for one that is misnamed.
func (g *remoteGroup) awaitShards(ctx context.Context, logger *slog.Logger) (message.StatusReply, error) {
	for logged := ""; ; {
		status, err := g.anyStatus(ctx)
		switch {
		case message.Is(err, message.Refused):
			return status, err
		case err != nil:
		case status.Group == nil && len(status.Groups) > 0:
			return status, g.unknown(status)
		case status.Group == nil || len(status.Group.Shards) == 0:
			err = errors.New("it has no shards yet")
		default:
			return status, nil
		}
		if logged != err.Error() && ctx.Err() == nil {
			logged = err.Error()
			logger.Warn("waiting for the group", "cause", err)
		}
		if !wakeup.Sleep(ctx, time.Second) {
			return status, context.Cause(ctx)
		}
	}
}

// askForStamps waits for a quorum as long as it takes.
func (g *remoteGroup) askForStamps(ctx context.Context, group *topology.Group, logger *slog.Logger) {
	isOff := func(settings map[string]string) bool {
		bytes, _ := config.ParseSize(settings[config.ArchiveBacklogSetting])
		return bytes == 0
	}
	if !isOff(group.Shared.Settings) {
		return
	}
	logger.Info("giving the group a setting", config.ArchiveBacklogSetting, archiveBacklog)
	_, err := g.Sentinels.ChangeShared(ctx, group, func(shared *topology.Shared) error {
		if isOff(shared.Settings) {
			shared.Settings[config.ArchiveBacklogSetting] = archiveBacklog
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		logger.Error("the sentinels refuse the setting, without which nothing is archived", "cause", err)
	}
}

// keepReporting tells each sentinel how an archiver or a follower fares until ctx ends, and then that it has stopped.
func (g *remoteGroup) keepReporting(ctx context.Context, path string, describe func(*message.ArchiveStatus)) {
	status := message.ArchiveStatus{ID: topology.NewID[string](), Version: version.Holdfast, Destination: path[:min(len(path), maxReportedProblemBytes)]}
	status.Hostname, _ = os.Hostname() // It only helps people to tell them apart.
	for stopped := false; !stopped; wakeup.Sleep(ctx, message.ArchiveReportInterval) {
		describe(&status)
		if status.Problem = status.Problem[:min(len(status.Problem), maxReportedProblemBytes)]; ctx.Err() != nil {
			status.State, stopped = message.ArchiveStopped, true
		}
		var telling sync.WaitGroup
		for _, addr := range g.Sentinels.Addrs() {
			telling.Go(func() {
				ctx, cancel := context.WithTimeout(context.Background(), message.ArchiveReportInterval)
				defer cancel()
				_, _ = control.ReportArchive.Do(ctx, g.Client, addr, message.ArchiveReport{Group: g.Name, ArchiveStatus: status}) // Its silence shows.
			})
		}
		telling.Wait()
	}
}

// A longDuration is a flag that takes days too, as in 7d or 1d12h.
type longDuration time.Duration

func (d *longDuration) Type() string { return "duration" }

func (d *longDuration) String() string {
	if time.Duration(*d)%day == 0 {
		return fmt.Sprint(int64(time.Duration(*d)/day), "d")
	}
	return strings.TrimSuffix(time.Duration(*d).String(), "0m0s")
}

func (d *longDuration) Set(text string) error {
	digits, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		digits, rest = "0", text
	} else if rest == "" {
		rest = "0"
	}
	days, badDays := strconv.ParseUint(digits, 10, 15)
	more, badRest := time.ParseDuration(rest)
	if *d = longDuration(time.Duration(days)*day + more); badDays != nil || badRest != nil || more < 0 || *d < longDuration(time.Second) {
		return errors.New("give a time from 1s to 32767d, as in 7d, 6h or 1d12h")
	}
	return nil
}

// A keyFlag gives the key of an encrypted archive.
type keyFlag struct{ file string }

const keyVariable = "HOLDFAST_ARCHIVE_KEY"

func (f *keyFlag) addTo(command *cobra.Command) {
	command.Flags().StringVar(&f.file, "key-file", "", "a file that holds the key with which the archive is encrypted (or set "+keyVariable+" to the key)")
}

func (f *keyFlag) withDestination(address string) (store destination.Store, key string, err error) {
	if key = strings.TrimSpace(os.Getenv(keyVariable)); f.file != "" {
		keys, err := config.ReadSecrets(f.file, 1)
		if err != nil {
			return nil, "", usagef("--key-file: %w", err)
		}
		key = keys[0]
	}
	if key != "" && len(key) < archive.MinKeyBytes {
		return nil, "", usagef("an archive's key needs at least %d characters\nMake one with: openssl rand -hex 32", archive.MinKeyBytes)
	}
	store, err = destination.Open(address)
	return store, key, err
}

// open reads an archive's catalog.
func (f *keyFlag) open(ctx context.Context, address string) (*archive.Archive, error) {
	store, key, err := f.withDestination(address)
	if err != nil {
		return nil, err
	}
	a, err := archive.Open(ctx, store, key)
	if err == nil {
		err = a.Refresh(ctx)
	}
	return a, err
}
