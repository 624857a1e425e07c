package node

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/version"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/lua/script"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/replication"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	loadBufferBytes = 256 << 10
)

// errVacant keeps the files, and other replicas, from taking a dropped data set for an empty one.
var errVacant = errors.New("the data was dropped for a full sync that has not finished")

// A dataSet is the engine's data as replication sees it.
type dataSet struct {
	engine  *dispatch.Engine
	scripts script.Engine
	// loaded, if set, is told when a snapshot has replaced the data and the scripts.
	loaded func()
	// applier is used by one link at a time.
	applier *dispatch.Applier
	// crowded, which is that link's too, says that a snapshot did not fit beside the data.
	crowded bool
	// loadedKeys counts the keys that loads have brought. They are changes that want saving.
	loadedKeys atomic.Int64
	// lastLoaded counts those of the last load.
	lastLoaded atomic.Int64
	// finalOf is set while the node is halted, to the run whose last data this is.
	finalOf atomic.Pointer[topology.RunID]
}

// An origin says where a snapshot comes from. It is kept in the RDB's auxiliary fields.
type origin struct {
	replication.Point
	// finalOf names the run of a node that acknowledged no write which this data lacks.
	finalOf topology.RunID
}

func (o origin) fields() map[string]string {
	fields := map[string]string{
		"redis-ver":      version.Redis,
		"ctime":          fmt.Sprint(time.Now().Unix()),
		"repl-stream-db": fmt.Sprint(o.DB),
		"holdfast-ver":   version.Holdfast,
		"holdfast-epoch": fmt.Sprint(o.Epoch),
	}
	if o.ID != "" {
		fields["repl-id"], fields["repl-offset"] = o.ID, fmt.Sprint(o.Offset)
	}
	if o.finalOf != "" {
		fields["holdfast-final-of"] = string(o.finalOf)
	}
	return fields
}

// originOf takes a field that is missing or makes no sense as unknown.
func originOf(fields map[string]string) origin {
	number := func(name string) int64 {
		n, _ := strconv.ParseInt(fields[name], 10, 62)
		return max(n, 0)
	}
	o := origin{finalOf: topology.RunID(fields["holdfast-final-of"])}
	o.DB, o.Epoch = int(number("repl-stream-db")), topology.Epoch(number("holdfast-epoch"))
	if id := fields["repl-id"]; topology.ValidID(id) {
		o.ID, o.Offset = id, log.Offset(number("repl-offset"))
	}
	return o
}

func (d *dataSet) Save(ctx context.Context, w io.Writer, atPoint func() replication.Point) error {
	return d.saveWhen(ctx, w, nil, atPoint)
}

// saveWhen takes ready as keyspace.SnapshotWhen does.
func (d *dataSet) saveWhen(ctx context.Context, w io.Writer, ready func() error, atPoint func() replication.Point) error {
	if d.engine.Vacant() {
		return errVacant
	}
	settings := d.engine.Settings.Get()
	abridged, _ := w.(replication.Abridged)
	var only *slots.Set
	if abridged.Omits.Keys {
		only = new(slots.Set)
	}
	extras := rdb.Extras{Compressed: settings.RDBCompression && !abridged.Omits.Compression, ForValkey: settings.RDBDialect == "valkey"}
	snapshot, err := d.engine.Data.SnapshotWhen(ctx, only, ready, func() {
		// These come first. After atPoint a replica applies memos again, which wait for no stripe.
		if !abridged.Omits.Keys {
			d.saveReceipts(&extras)
			d.saveTokens(&extras)
			d.saveBookmarks(&extras)
		}
		from := origin{Point: atPoint()}
		if run := d.finalOf.Load(); run != nil {
			from.finalOf = *run
		}
		extras.Aux = from.fields()
		if dump, ok := w.(stampedWriter); ok {
			extras.Aux[stampField] = dump.stamp(from.Offset)
		}
		extras.Aux[usedMemoryField] = fmt.Sprint(d.engine.UsedMemory())
		if d.scripts.Save(&extras); abridged.Omits.Functions {
			extras.Functions = nil
		}
	})
	if err != nil {
		return err
	}
	defer snapshot.Close()
	var pacer pace.Pacer
	extras.Pace = func() error {
		pacer.Pace()
		return context.Cause(ctx)
	}
	return rdb.Save(w, snapshot, extras)
}

// load keeps the keys that have expired, so that a master deletes them through its log.
func (d *dataSet) load(r io.Reader) (origin, error) {
	loaded := d.engine.Data.Blank()
	options := rdb.Options{Encoding: &d.engine.Settings.Get().Encoding}
	loadedTokens := d.loadTokens(&options)
	extras, err := rdb.Load(bufio.NewReaderSize(r, loadBufferBytes), loaded, options)
	var adoptExtras func()
	if err == nil {
		adoptExtras, err = d.prepare(extras)
	}
	if err != nil {
		loaded.Discard()
		return origin{}, err
	}
	keys := int64(loaded.Size(keyspace.AllStripes))
	d.loadedKeys.Add(keys)
	d.lastLoaded.Store(keys)
	d.engine.Adopt(loaded, func() {
		adoptExtras()
		d.engine.Tokens.Adopt(loadedTokens)
	})
	if d.loaded != nil {
		d.loaded()
	}
	return originOf(extras.Aux), nil
}

// prepare checks what a snapshot has beside its keys, and returns what adopts its scripts, receipts and bookmarks.
func (d *dataSet) prepare(extras rdb.Extras) (adopt func(), err error) {
	if err := d.checkDB(originOf(extras.Aux).DB); err != nil {
		return nil, err
	}
	adoptReceipts, err := d.restoreReceipts(extras)
	if err != nil {
		return nil, err
	}
	adoptBookmarks, err := d.restoreBookmarks(extras)
	if err != nil {
		return nil, err
	}
	adoptScripts, err := d.scripts.Restore(extras)
	return func() {
		adoptScripts()
		adoptReceipts()
		adoptBookmarks()
	}, err
}

func (d *dataSet) checkDB(db int) error {
	if db >= d.engine.Data.Databases() {
		return d.engine.ErrNoDatabase(strconv.Itoa(db))
	}
	return nil
}

func (d *dataSet) Expect(start, end log.Offset) { d.engine.FollowLog(start, end) }

// Apply also replays an append-only file.
func (d *dataSet) Apply(db int, commands []resp.Command) (int, error) {
	commands, err := d.takeMemos(commands)
	if err != nil {
		return 0, replication.Unfit{Cause: err}
	}
	if d.applier == nil || d.applier.DB() != db {
		d.applier = d.engine.NewApplier(db)
	}
	switch err, settings := d.applier.Apply(commands), d.engine.Settings.Get(); {
	case err == nil:
	case errors.As(err, new(dispatch.Unfit)):
		d.applier = nil
		return 0, replication.Unfit{Cause: err}
	case settings.ReplicaReadOnly || settings.Managed():
		d.applier = nil
		return 0, err
	default:
		// A writable replica differs from its master by its user's choice.
		d.engine.Logger.Warn("a command from the master failed on this writable replica", "error", err)
	}
	return d.applier.DB(), nil
}

func (d *dataSet) SetClockSkew(skew time.Duration) { d.engine.SetClockSkew(skew) }

func (d *dataSet) SaveInHurry() bool { return d.engine.Data.SnapshotInHurry() }
