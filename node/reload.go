package node

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/process/health"
	"github.com/holdfast-kv/holdfast/replication"
)

const (
	// workingBytes is what a load may take on a node that is full. A node with no more data counts as empty.
	workingBytes = 4 << 20
	// headBytes has room for the fields at the start of a snapshot, unless it has many scripts.
	headBytes = 64 << 10
	// usedMemoryField is where a snapshot says how much memory its server used.
	usedMemoryField = "used-mem"
)

// Load takes a master's snapshot beside the old data if both fit, and else by way of a file.
func (d *dataSet) Load(r io.Reader) (int, error) {
	d.awaitFrees()
	in := bufio.NewReaderSize(r, headBytes)
	claimed, exact := claimedSize(in)
	used, room := d.engine.UsedMemory(), d.engine.Settings.Get().MemoryRoom()
	var from origin
	var err error
	switch {
	case room > 0 && exact && claimed > room+room/16:
		err = d.errNoRoom()
	case room == 0 || used <= workingBytes:
		from, err = d.loadUnless(in, d.full)
	case d.crowded || used+cmp.Or(claimed, used) > room:
		from, err = d.loadThroughFile(in, claimed)
	default:
		if from, err = d.loadUnless(in, d.full); errors.Is(err, replication.ErrNoRoom) {
			d.crowded, err = true, errors.New("it does not fit beside the old data; the next one goes through a file")
		}
	}
	d.crowded = d.crowded && err != nil
	return from.DB, err
}

// claimedSize returns the memory that a snapshot's server says it used, or zero. Only Holdfast's
// figure is exact: another server's may be far higher than what the data takes here.
func claimedSize(in *bufio.Reader) (size int64, exact bool) {
	head, _ := in.Peek(headBytes) // The load meets any error again.
	fields, err := rdb.Head(bufio.NewReader(bytes.NewReader(head)))
	if err != nil {
		return 0, false
	}
	size, _ = strconv.ParseInt(fields[usedMemoryField], 10, 64)
	return max(size, 0), fields["holdfast-ver"] != ""
}

// CheckRoom implements replication.DataSet.
func (d *dataSet) CheckRoom() error {
	if d.full() {
		d.awaitFrees()
	}
	if d.full() {
		return d.errNoRoom()
	}
	return nil
}

// Vacant implements replication.DataSet.
func (d *dataSet) Vacant() bool { return d.engine.Vacant() }

func (d *dataSet) full() bool {
	room := d.engine.Settings.Get().MemoryRoom()
	return room > 0 && d.engine.UsedMemory() > room || d.engine.Data.Heap().Cramped()
}

func (d *dataSet) awaitFrees() {
	for d.engine.Data.Freeing() {
		time.Sleep(time.Millisecond)
	}
	d.engine.Data.Heap().Trim()
}

func (d *dataSet) errNoRoom() error {
	settings := d.engine.Settings.Get()
	return fmt.Errorf("%w: %s leaves it %s", replication.ErrNoRoom, settings.Ceiling().Source, health.ByteSize(settings.MemoryRoom()))
}

// A roomGuard ends a stream once what is built from it has filled the node.
type roomGuard struct {
	io.Reader
	data *dataSet
	full func() bool
	// freeUpTo is the memory in use below which the guard does not look.
	freeUpTo int64
	err      error
	// broken is the stream's own failure.
	broken error
}

func (d *dataSet) guard(r io.Reader, full func() bool) *roomGuard {
	return &roomGuard{Reader: r, data: d, full: full, freeUpTo: d.engine.UsedMemory() + workingBytes}
}

func (g *roomGuard) Read(p []byte) (int, error) {
	if g.err == nil && g.data.engine.UsedMemory() > g.freeUpTo && g.full() {
		g.err = g.data.errNoRoom()
	}
	if g.err != nil {
		return 0, g.err
	}
	// Compressed data grows up to ninety times.
	n, err := g.Reader.Read(p[:min(len(p), 64<<10)])
	if err != nil && !errors.Is(err, io.EOF) {
		g.broken = err
	}
	return n, err
}

// judge takes the error of a load from the stream. Unless that was cut short, or did not fit,
// the fault is in what it holds.
func (g *roomGuard) judge(err error) error {
	if err == nil || g.err != nil || errors.Is(err, replication.ErrNoRoom) || errors.Is(err, io.ErrUnexpectedEOF) || g.broken != nil {
		return err
	}
	return replication.Unfit{Cause: err}
}

func (d *dataSet) loadUnless(r io.Reader, full func() bool) (origin, error) {
	guard := d.guard(r, full)
	from, err := d.load(guard)
	if err != nil {
		err = cmp.Or(guard.err, guard.judge(err))
	}
	return from, err
}

// loadThroughFile drops the old data only once the whole snapshot is in a file, and is known
// to load and to fit. From then on it needs nothing more of the master. The node's own files
// keep the old data until the new is loaded.
func (d *dataSet) loadThroughFile(r io.Reader, claimed int64) (origin, error) {
	file, err := os.CreateTemp(d.engine.Settings.Get().Dir, "full-sync-*.rdb")
	if err != nil {
		return origin{}, err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return origin{}, err
	}
	room := d.engine.Settings.Get().MemoryRoom()
	size, err := d.receive(r, file, claimed, room)
	if err != nil {
		return origin{}, err
	}
	d.engine.Logger.Info("dropping the old data, as there is no room for two copies; the master's snapshot is whole in a file", "bytes", size)
	d.engine.Vacate()
	// To give up now would leave nothing, so only an estimate that was far off does that.
	return d.loadUnless(io.NewSectionReader(file, 0, size), func() bool { return d.engine.UsedMemory() > room+room/16 })
}

// receive copies a snapshot to a file, and returns its size if it would load.
func (d *dataSet) receive(r io.Reader, file *os.File, claimed, room int64) (int64, error) {
	copied := io.TeeReader(r, file)
	guard := d.guard(copied, d.full)
	err := guard.judge(d.rehearse(guard, room))
	if guard.err != nil {
		// One value is too large to be read beside the old data, so the master's word must do.
		if err = guard.err; claimed > 0 && claimed <= room {
			err = nil
		}
	}
	if err == nil {
		_, err = io.Copy(io.Discard, copied)
	}
	if err != nil {
		return 0, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err == nil {
		err = file.Sync() // A full disk may show only now.
	}
	if err == nil {
		err = rdb.CheckSum(file, size)
	}
	return size, err
}

// rehearse reads a snapshot as load does, but keeps one value at a time.
func (d *dataSet) rehearse(r io.Reader, room int64) error {
	settings, scratch := d.engine.Settings.Get(), d.engine.Data.Blank()
	defer scratch.Discard()
	needed := int64(dispatch.BaseMemoryBytes)
	extras, err := rdb.Each(bufio.NewReaderSize(r, loadBufferBytes), scratch, rdb.Options{Encoding: &settings.Encoding}, func(key rdb.Key) error {
		if needed += key.Bytes(); needed > room {
			return d.errNoRoom()
		}
		return d.checkDB(key.DB)
	})
	if err == nil {
		_, err = d.prepare(extras)
	}
	return err
}
