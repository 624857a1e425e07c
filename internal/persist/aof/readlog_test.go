package aof

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/disk"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// A rig plays a node around a Writer, and knows what ReadLog must give.
type rig struct {
	disk.OS
	t        *testing.T
	settings config.Node
	w        *Writer
	// room is what the disk has to spare. With full, bases cannot be written. With dying, a rewrite gets no
	// further than its manifest.
	room        atomic.Int64
	full, dying atomic.Bool

	// mu stands for the stripes.
	mu    sync.Mutex
	log   *log.Log
	point log.Point
	// plain is the log from start on, with newlines for what changes no data.
	start log.Offset
	plain []byte
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, settings: *config.Default[config.Node]()}
	r.settings.Dir, r.settings.ArchiveBacklogBytes, r.settings.AutoAOFRewritePercentage = t.TempDir(), 1<<30, 0
	r.room.Store(1 << 40)
	r.open()
	t.Cleanup(func() { r.w.Close() })
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// Nothing here cuts the power, so syncs would only take time.
type unsynced struct{ disk.File }

func (unsynced) Sync() error      { return nil }
func (*rig) SyncDir(string) error { return nil }

func (r *rig) Append(path string) (disk.File, error) {
	if r.full.Load() && strings.Contains(path, "base") {
		return nil, syscall.ENOSPC
	}
	file, err := r.OS.Append(path)
	return unsynced{file}, err
}

func (r *rig) Rename(from, to string) error {
	if r.dying.Load() && strings.Contains(to, "kept-") {
		return nil
	}
	return r.OS.Rename(from, to)
}

func (r *rig) Remove(path string) error {
	if r.dying.Load() && !strings.Contains(path, disk.TempPrefix) {
		return nil
	}
	return r.OS.Remove(path)
}

func (r *rig) open() {
	r.t.Helper()
	r.dying.Store(false)
	parts, err := Find(&r.settings)
	r.must(err)
	r.must(Tidy(r, &r.settings, parts))
	loaded, err := Load(parts, Sink{
		Snapshot: func(*bufio.Reader) (log.Point, error) { return log.Point{}, nil }, Skim: true,
		Apply: func(db int, _ []resp.Command) (int, error) { return db, nil },
	})
	r.must(err)
	if loaded.ID == "" {
		loaded.ID, loaded.Stamp.Line, r.start = topology.NewID[string](), topology.NewID[string](), 0
	}
	// A kill loses what changed no data at the very end.
	r.point, r.plain, r.log = loaded.Point, r.plain[:loaded.Offset-r.start], log.New(1<<20)
	r.log.Reset(loaded.Offset, log.AnyDB)
	r.w = New(Config{
		Settings: new(r.settings), FS: r, Log: r.log, Logger: slog.New(slog.DiscardHandler), Run: topology.NewID[topology.RunID](),
		Reserve: func() error { return nil }, Synced: func() {}, Changed: func() {},
		Save: func(_ context.Context, w io.Writer, atPoint func(log.Point)) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.point.Offset, r.point.DB = r.log.End(), int(r.log.End()%3)
			atPoint(r.point)
			_, err := io.WriteString(w, "REDIS")
			return err
		},
	})
	r.w.spareRoom = func(string, int64) int64 { return r.room.Load() }
	r.must(r.w.Start(parts, loaded))
	r.settle()
}

// settle waits until the files have the whole log, and no rewrite runs.
func (r *rig) settle() {
	r.w.Await(r.t.Context(), func(s Status) bool { return s.Complete && !s.Rewriting })
	_, err := r.w.SyncTo(r.t.Context(), r.log.End())
	r.must(err)
}

func (r *rig) rewrite() {
	r.must(r.w.Rewrite())
	r.settle()
}

func (r *rig) restart(clean bool) {
	if r.settle(); clean {
		r.must(r.w.Seal())
	}
	r.w.Close()
	r.open()
}

func (r *rig) limit(bytes int64) {
	r.settings.ArchiveBacklogBytes = bytes
	r.w.Configure(new(r.settings))
}

// write appends commands. Those whose name is in lower case change no data.
func (r *rig) write(commands ...[]string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var all resp.Writer
	for _, command := range commands {
		before := len(all.Buffer)
		all.BulkStrings(command...)
		if raw := all.Buffer[before:]; command[0][0] >= 'a' {
			r.plain = append(r.plain, bytes.Repeat([]byte{'\n'}, len(raw))...)
		} else {
			r.plain = append(r.plain, raw...)
		}
	}
	r.log.Append(log.AnyDB, log.AnyDB, all.Buffer)
	r.log.Wake()
}

// fill writes so many frames, each long enough for a signpost to follow.
func (r *rig) fill(frames int) {
	for i := range frames {
		r.write([]string{"ping"}, []string{"SET", fmt.Sprint(i), strings.Repeat("v", signpostSpacing)}, []string{"ping"})
		r.settle()
	}
}

func (r *rig) read(from log.Offset) ([]byte, error) {
	reader, err := r.w.ReadLog(from)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return io.ReadAll(reader)
}

func (r *rig) expectFrom(from log.Offset) {
	r.t.Helper()
	if got, err := r.read(from); err != nil || !bytes.Equal(got, r.plain[from-r.start:]) {
		r.t.Fatalf("from %d: %d bytes that are not the log's %d, and %v", from, len(got), len(r.plain[from-r.start:]), err)
	}
}

func (r *rig) expectGone(from log.Offset) {
	r.t.Helper()
	if _, err := r.w.ReadLog(from); !errors.Is(err, log.ErrNotInBacklog) {
		r.t.Fatalf("from %d: %v", from, err)
	}
}

// awaitKept waits until the kept files take no more of the disk than so many bytes.
func (r *rig) awaitKept(most int64) {
	r.t.Helper()
	wait.Until(r.t, "the kept files have shrunk", func() bool {
		var taken int64
		for _, part := range r.w.layout.keptParts() {
			if info, err := os.Stat(part.Path); err == nil {
				taken += max(info.Sys().(*syscall.Stat_t).Blocks*512-4*headBytes, 1)
			}
		}
		return taken <= most && r.w.Status().KeptBytes <= most
	})
}

func TestReadLogGivesThePlainLog(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
			for range 100 {
				r.step(random)
			}
			r.settle()
			r.expectFrom(r.start)
			r.expectGone(r.start - 1)
			r.expectGone(r.log.End() + 1)
		})
	}
}

func (r *rig) step(random *rand.Rand) {
	// Values look like what the file has between commands.
	value := strings.Repeat("#+7\r\n#=00000000 1 1\r\n$1\r\n~", random.IntN(1<<random.IntN(16)))
	switch random.IntN(20) {
	case 0, 1:
		_ = r.w.Rewrite() // Writes go on beside it, and one may be running.
	case 2:
		r.restart(random.IntN(2) == 0)
	case 3:
		r.settle()
		r.dying.Store(true)
		r.rewrite()
		r.restart(false)
	case 4:
		r.mu.Lock()
		r.point.ID, r.point.Epoch, r.point.Offset = topology.NewID[string](), r.point.Epoch+1, r.log.End()
		r.w.Mark(r.point)
		r.mu.Unlock()
	case 5:
		r.mu.Lock()
		r.w.StampSnapshot(r.log.End())
		r.mu.Unlock()
	case 6:
		r.settings.AppendFsync = []string{"always", "no"}[random.IntN(2)]
		r.w.Configure(new(r.settings))
	case 7:
		if random.IntN(4) == 0 {
			r.settle()
			r.start, r.plain = r.log.End()+log.Offset(random.IntN(2)), nil
			r.log.Reset(r.start, log.AnyDB) // A full sync, perhaps to the very same offset.
			r.settle()
		}
	case 8, 9:
		r.settle()
		r.expectFrom(r.start + log.Offset(random.IntN(len(r.plain)+1)))
	case 10, 11, 12:
		r.write([]string{"ping"}, []string{"publish", "channel", value})
	case 13:
		r.write([]string{"PING", "H1+receipt"}, []string{"PUBLISH", "bound", value}, []string{"PING", "H1.time"})
	case 14:
		r.write([]string{"SELECT", "2"}, []string{"MULTI"}, []string{"SET", "k", value}, []string{"ping"}, []string{"EXEC"})
	default:
		r.write([]string{"SET", "k", value})
	}
}

func TestAReaderFollowsTheFilesAsTheyGrowAndMove(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	reader, err := r.w.ReadLog(0)
	r.must(err)
	defer reader.Close()
	for round := range 6 {
		from := len(r.plain)
		if round%3 > 0 {
			r.write([]string{"SET", "k", "v"})
		}
		if r.write([]string{"ping"}); round%2 == 1 {
			r.rewrite()
			r.write([]string{"ping"})
		}
		r.settle()
		got := make([]byte, len(r.plain)-from)
		if _, err := io.ReadFull(reader, got); err != nil || !bytes.Equal(got, r.plain[from:]) {
			t.Fatalf("round %d: %q, %v", round, got, err)
		}
	}
}

func TestDamageIsAnErrorButOnlyForThoseWhoReadThere(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.fill(6)
	r.rewrite()
	kept := r.w.layout.keptParts()[0].Path
	file, err := os.OpenFile(kept, os.O_WRONLY, 0)
	r.must(err)
	_, err = file.WriteAt([]byte("x"), signpostSpacing*3/2)
	r.must(errors.Join(err, file.Close()))
	got, err := r.read(0)
	if !errors.Is(err, ErrAltered) || !strings.Contains(err.Error(), filepath.Base(kept)) || len(got) == 0 || !bytes.HasPrefix(r.plain, got) {
		t.Errorf("%d bytes, and %v", len(got), err)
	}
	r.expectFrom(r.log.End() - signpostSpacing)
}

func TestAMissingIncrementEndsTheTrail(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var starts []log.Offset
	for range 3 {
		starts = append(starts, r.log.End())
		r.write([]string{"SET", "k", "v"})
		r.rewrite()
	}
	r.must(os.Remove(r.w.layout.keptParts()[1].Path))
	if _, err := r.read(0); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("across a missing file: %v", err)
	}
	r.restart(true)
	r.expectGone(starts[0])
	r.expectGone(starts[1])
	r.expectFrom(starts[2])
}

func TestWhatAnotherServerAppendedEndsTheTrail(t *testing.T) {
	t.Parallel()
	for _, limit := range []int64{0, 1 << 30} {
		r := newRig(t)
		r.write([]string{"SET", "k", "old"})
		r.settle()
		r.must(r.w.Seal())
		r.w.Close()
		file, err := r.Append(r.w.layout.part(incrementKind, 1).Path)
		r.must(err)
		_, err = file.Write([]byte("*2\r\n$3\r\nDEL\r\n$1\r\nk\r\n"))
		r.must(errors.Join(err, file.Close()))
		r.settings.ArchiveBacklogBytes = limit
		r.open()
		if limit == 0 {
			r.write([]string{"SET", "k", "new"})
			r.restart(true)
			r.expectGone(0)
			continue
		}
		r.w.Await(t.Context(), func(s Status) bool { return s.Rewrites > 0 })
		r.write([]string{"SET", "k", "new"})
		r.settle()
		r.expectFrom(0)
	}
}

func TestKeptIncrementsGiveWay(t *testing.T) {
	t.Parallel()
	const some = 3 * signpostSpacing
	for name, test := range map[string]struct {
		squeeze func(*rig)
		left    int64
	}{
		"to a lower setting": {func(r *rig) { r.limit(some) }, some},
		"to a setting of 0":  {func(r *rig) { r.limit(0) }, 0},
		"to a start with 0":  {func(r *rig) { r.settings.ArchiveBacklogBytes = 0; r.restart(true) }, 0},
		"to a short disk":    {func(r *rig) { r.room.Store(some) }, some},
		"to a full disk":     {func(r *rig) { r.full.Store(true); r.rewrite() }, 0},
		"to a full sync":     {func(r *rig) { r.start, r.plain = r.log.End(), nil; r.log.Reset(r.start, 0); r.settle() }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			for _, frames := range []int{1, 5, 0} {
				r.fill(frames)
				r.rewrite()
			}
			reader, err := r.w.ReadLog(0)
			r.must(err)
			defer reader.Close()
			test.squeeze(r)
			r.awaitKept(test.left)
			if _, err := io.ReadAll(reader); !errors.Is(err, log.ErrNotInBacklog) {
				t.Errorf("a reader of what has gone: %v", err)
			}
			for range 2 {
				r.expectGone(r.log.End() - some - 1)
				if r.expectFrom(r.log.End()); test.left > 0 && canFreeRanges(t) {
					r.expectFrom(r.log.End() - signpostSpacing)
				}
				r.settings.ArchiveBacklogBytes = 1 << 30
				r.room.Store(1 << 40)
				r.restart(false)
			}
		})
	}
}

func canFreeRanges(t *testing.T) bool {
	file, err := os.CreateTemp(t.TempDir(), "")
	return err == nil && errors.Join(disk.FreeRange(file, 0, 1), file.Close()) == nil
}

func FuzzReadHeadAndSignposts(f *testing.F) {
	inc := increment{note: note{Point: log.Point{ID: strings.Repeat("a", topology.IDLength)}, run: "r", claim: some}}
	inc.begin(1)
	inc.pending = signpost{1, 2}.append(ending{3, 4}.append(inc.pending), "")
	inc.close()
	f.Add(inc.pending)
	f.Fuzz(func(t *testing.T, content []byte) {
		file := bytes.NewReader(content)
		h, _ := readHead(file)
		if p, found, _ := findSignpost(file, h.key, 0, file.Size()); found && p.position >= file.Size() {
			t.Errorf("a signpost at %d of %d", p.position, file.Size())
		}
	})
}
