package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// These rows compare Holdfast with itself, since Valkey has no archive.
const (
	archivedHeading = "| Writes | Target | Throughput, as a ratio to without (spread) | Work ratio | Thousand requests/s, with / without | Archiver's CPU, ns a request |\n|---|---|---|---|---|---|\n"
	restoreHeading  = "| Restore | Target | Speed, as a ratio to a backup's (spread) | Seconds, archive / backup |\n|---|---|---|---|\n"
	archiverHeading = "| Memory | Target | Ratio (spread) | MB, more / fewer keys |\n|---|---|---|---|\n"
)

var (
	archivedRows = []row{
		durable("Archived: durable SET, 50 clients").unpipelined().aiming("≥ 0.9"),
		durable("Archived: durable SET, 50 clients, pipeline 16").aiming("≥ 0.9"),
		sets("Archived: SET without files, pipeline 16"),
	}
	// restoreRows have requests in the log.
	restoreRows = []row{
		{name: "Archived: restore of 2M keys", target: level, fill: recordKeys},
		{name: "Archived: the same after 2M writes", fill: recordKeys, command: strings.Fields(set + value), keys: recordKeys.count, pipeline: 16, requests: recordKeys.count},
	}
	archiverRow = row{name: "Archived: the archiver's peak with 4 GB, and with 1 GB", target: "≤ 1.1", fill: noiseOf(keyCount)}
)

// A loneMaster is alone in its group. Its sentinel and its archiver share the load generator's core.
type loneMaster struct {
	*server
	binaries string
	sentinel *server
	archiver *exec.Cmd
	// yields gives the archiver only the time that the load generator leaves, as if it had a core of its own.
	yields bool
}

// withMaster runs work on a fresh one that holds a row's data.
func (p plan) withMaster(ctx context.Context, r row, work func(*loneMaster) error) (err error) {
	s := &loneMaster{binaries: p.binaries}
	s.sentinel, err = startSentinel(ctx, p.binaries)
	defer s.sentinel.stop()
	if err != nil {
		return err
	}
	s.server, err = start(ctx, filepath.Join(p.binaries, "holdfast-node"), "--sentinels", s.sentinel.addr())
	defer s.stop()
	if err != nil {
		return err
	}
	if err := operate(ctx, p.binaries, s.sentinel, "create", "--replicas", "0"); err != nil {
		return err
	}
	if err := errors.Join(s.load(ctx, r.fill), s.append(ctx, r.appendFsync)); err != nil {
		return err
	}
	return work(s)
}

func (s *loneMaster) command(ctx context.Context, args ...string) *exec.Cmd {
	argv := append([]string{"-c", loadCore, filepath.Join(s.binaries, "holdfast")}, args...)
	if s.yields {
		argv = slices.Insert(argv, 2, "chrt", "--idle", "0")
	}
	return exec.CommandContext(ctx, "taskset", append(argv, "--sentinels", s.sentinel.addr())...)
}

func (s *loneMaster) run(ctx context.Context, args ...string) error {
	if output, err := s.command(ctx, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("holdfast %s: %w: %s", args[0], err, output)
	}
	return nil
}

func (s *loneMaster) archiveDir() string { return filepath.Join(s.dir, "archive") }

// startArchiver returns once its first snapshot has been read back.
func (s *loneMaster) startArchiver(ctx context.Context) error {
	s.archiver = s.command(ctx, "archive", s.archiveDir())
	if err := s.archiver.Start(); err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, func() {
		_ = s.archiver.Process.Kill() // It may have ended already.
		_ = s.archiver.Wait()
	})
	for deadline := time.Now().Add(reshardPatience); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(time.Second / 2) {
		if listing, _ := exec.CommandContext(ctx, filepath.Join(s.binaries, "holdfast"), "archive", "list", s.archiveDir()).Output(); strings.Contains(string(listing), "read it back") {
			return nil
		}
	}
	return errors.New("the archiver has no verified restore point")
}

// stopArchiver fails unless the archive has every write, without a gap.
func (s *loneMaster) stopArchiver(ctx context.Context) (*syscall.Rusage, error) {
	now := time.Now().Format(time.RFC3339Nano)
	if err := errors.Join(s.archiver.Process.Signal(syscall.SIGTERM), s.archiver.Wait()); err != nil {
		return nil, err
	}
	listing, err := exec.CommandContext(ctx, filepath.Join(s.binaries, "holdfast"), "archive", "list", s.archiveDir()).Output()
	if err == nil && strings.Contains(string(listing), "Gaps") {
		err = fmt.Errorf("the archiver fell behind:\n%s", listing)
	}
	if err == nil {
		err = s.run(ctx, "restore", s.archiveDir(), "--at", now, "--slots", "0", "--dry-run")
	}
	return s.archiver.ProcessState.SysUsage().(*syscall.Rusage), err
}

// archiverCPU returns its time so far, to a hundredth of a second.
func (s *loneMaster) archiverCPU() (time.Duration, error) {
	const userField, tick = 13, 10 * time.Millisecond
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.archiver.Process.Pid))
	var user, system int64
	if err == nil {
		_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[userField:], " "), &user, &system)
	}
	return time.Duration(user+system) * tick, err
}

// unread returns the length of the master's log, and how far that is ahead of all that the archiver has read.
func (s *loneMaster) unread(ctx context.Context) (logged, ahead int, err error) {
	counts, readErr := os.ReadFile(fmt.Sprintf("/proc/%d/io", s.archiver.Process.Pid))
	var read int
	_, scanErr := fmt.Sscanf(string(counts), "rchar: %d", &read)
	logged, err = s.infoNumber(ctx, "Replication", "master_repl_offset")
	return logged, logged - read, errors.Join(readErr, scanErr, err)
}

// inTurns runs the two sides of a comparison, each first in every other round.
func inTurns(rounds int, work func(side int) error) error {
	for n := range 2 * rounds {
		if err := work((n + n/2) % 2); err != nil {
			return err
		}
	}
	return nil
}

// An archivedRound has the sums over its turns, with an archiver and without.
type archivedRound struct {
	requests, cpuNanoseconds [2]float64
	// logged bytes are the archived master's, and putOff those that its archiver read only after their turn.
	logged, putOff int
	archiverCPU    time.Duration
}

var errPutOff = errors.New("the archiver has left too much for later")

// archivedTurns take a second each. A disk's speed varies too much to compare longer stretches.
const archivedTurns = 8

func (a *archivedRound) turn(ctx context.Context, r row, side int, masters [2]*loneMaster) error {
	first, aheadFirst, errFirst := masters[0].unread(ctx)
	result, err := generateLoad(ctx, r, masters[side].server)
	last, ahead, errLast := masters[0].unread(ctx)
	a.requests[side] += result.perSecond
	a.cpuNanoseconds[side] += result.perSecond * result.cpuNanoseconds
	a.logged, a.putOff = a.logged+last-first, a.putOff+max(ahead-aheadFirst, 0)
	return errors.Join(errFirst, err, errLast)
}

func (a *archivedRound) run(ctx context.Context, r row, masters [2]*loneMaster) error {
	archived := masters[0]
	if err := archived.startArchiver(ctx); err != nil {
		return err
	}
	before, err := archived.archiverCPU()
	if err = errors.Join(err, inTurns(archivedTurns, func(side int) error { return a.turn(ctx, r, side, masters) })); err != nil {
		return err
	} else if 10*a.putOff >= a.logged {
		return fmt.Errorf("%w: %d of %d bytes", errPutOff, a.putOff, a.logged)
	}
	usage, err := archived.stopArchiver(ctx)
	if err == nil {
		a.archiverCPU = time.Duration(usage.Utime.Nano()+usage.Stime.Nano()) - before
	}
	return err
}

func measureArchived(ctx context.Context, p plan, r row, _ [2]*server) (string, error) {
	r.seconds = 1
	var rates, costs [2][]float64
	var archiverCosts []float64
	for yields := true; len(archiverCosts) < p.rounds; {
		var round archivedRound
		err := p.withMaster(ctx, r, func(archived *loneMaster) error {
			archived.yields = yields
			return p.withMaster(ctx, r, func(plain *loneMaster) error { return round.run(ctx, r, [2]*loneMaster{archived, plain}) })
		})
		if errors.Is(err, errPutOff) && yields {
			yields = false // The load generator leaves it too little.
			continue
		} else if err != nil {
			return "", err
		}
		for side, requests := range round.requests {
			rates[side], costs[side] = append(rates[side], requests/archivedTurns/1000), append(costs[side], round.cpuNanoseconds[side]/requests)
		}
		archiverCosts = append(archiverCosts, float64(round.archiverCPU)/round.requests[0])
	}
	return fmt.Sprintf("%s | %.2f | %.4g / %.4g | %.0f", r.verdict(ratiosOf(rates[0], rates[1])), median(ratiosOf(costs[1], costs[0])),
		median(rates[0]), median(rates[1]), median(archiverCosts)), nil
}

func measureRestore(ctx context.Context, p plan, r row, _ [2]*server) (string, error) {
	var seconds [2][]float64
	err := p.withMaster(ctx, r, func(source *loneMaster) (err error) {
		if err = source.startArchiver(ctx); err == nil && r.requests > 0 {
			_, err = generateLoad(ctx, r, source.server)
		}
		if err == nil {
			_, err = source.stopArchiver(ctx)
		}
		sources := [2]string{source.archiveDir(), filepath.Join(source.dir, "backup")}
		if err = errors.Join(err, source.run(ctx, "backup", sources[1])); err != nil {
			return err
		}
		return inTurns(p.rounds, func(side int) error {
			return p.withMaster(ctx, row{appendFsync: "always"}, func(target *loneMaster) error {
				began := time.Now()
				err := target.run(ctx, "restore", sources[side], "--yes")
				seconds[side] = append(seconds[side], time.Since(began).Seconds())
				if keys := target.client.DBSize(ctx).Val(); err == nil && keys != int64(r.fill.count) {
					err = fmt.Errorf("the restore brought %d keys", keys)
				}
				return err
			})
		})
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s | %.2f / %.2f", r.verdict(ratiosOf(seconds[1], seconds[0])), median(seconds[0]), median(seconds[1])), nil
}

// measureArchiver has it take a snapshot, read that back, and archive a second of writes.
func measureArchiver(ctx context.Context, p plan, r row, _ [2]*server) (string, error) {
	var megabytes [2][]float64
	err := inTurns(min(p.rounds, 3), func(side int) error {
		sized := sets("")
		if sized.fill, sized.seconds = r.fill, 1; side == 0 {
			sized.fill.count *= 4
		}
		return p.withMaster(ctx, sized, func(s *loneMaster) error {
			err := s.startArchiver(ctx)
			if err == nil {
				_, err = generateLoad(ctx, sized, s.server)
			}
			if err != nil {
				return err
			}
			peak, err := peakBytes(s.archiver.Process.Pid)
			megabytes[side] = append(megabytes[side], float64(peak)/1e6)
			return err
		})
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s | %.0f / %.0f", r.verdict(ratiosOf(megabytes[0], megabytes[1])), median(megabytes[0]), median(megabytes[1])), nil
}
