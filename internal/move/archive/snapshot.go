package archive

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"iter"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/move/destination"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// A snapshot is an RDB file in chunks, each of which is an object with one seal.
const (
	chunkBytes  = 4 << 20
	chunksAhead = 3
)

// StoreSnapshot stores one that began after an entry, and fills in a base. It deletes what it has stored if it fails.
func (a *Archive) StoreSnapshot(ctx context.Context, base *Base, snapshot io.Reader) error {
	base.Snapshot = newName(snapshotFolder, base.Seq-1)
	storing, running := errgroup.WithContext(ctx)
	storing.SetLimit(chunksAhead)
	var err error
	for chunk := bytes.NewBuffer(make([]byte, 0, chunkBytes+bytes.MinRead)); err == nil && running.Err() == nil; chunk.Reset() {
		if _, err = io.CopyN(chunk, snapshot, chunkBytes); chunk.Len() > 0 {
			name := chunkName(base.Snapshot, base.Chunks)
			sealed := a.sealer.seal(nil, name, chunk.Bytes())
			base.Chunks, base.StoredBytes = base.Chunks+1, base.StoredBytes+int64(len(sealed))
			storing.Go(func() error { return a.storeOnce(running, name, sealed) })
		}
	}
	if stored := storing.Wait(); stored != nil || errors.Is(err, io.EOF) {
		err = stored
	} else if err == nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		a.DeleteSnapshot(ctx, base)
	}
	return err
}

// DeleteSnapshot is for one that no entry names. What it cannot delete is left to a later Sweep.
func (a *Archive) DeleteSnapshot(ctx context.Context, base *Base) {
	names := make([]string, base.Chunks)
	for i := range names {
		names[i] = chunkName(base.Snapshot, i)
	}
	_ = a.store.Delete(ctx, names...)
}

// checkChunks reads a snapshot's objects, and nothing of what they hold.
func (a *Archive) checkChunks(ctx context.Context, base *Base) error {
	check := func(ctx context.Context, i int) (struct{}, error) {
		name := chunkName(base.Snapshot, i)
		sealed, err := a.read(ctx, name, 0, destination.ToEnd)
		if err == nil {
			if _, err = a.sealer.check(name, sealed); err != nil {
				err = a.damaged(name, "%v", err)
			}
		}
		return struct{}{}, err
	}
	for _, err := range inOrder(ctx, base.Chunks, chunksAhead, check) {
		if err != nil {
			return err
		}
	}
	return nil
}

// A chunkReader reads a snapshot, and keeps the first error of the destination.
type chunkReader struct {
	next   func() ([]byte, error, bool)
	unread []byte
	err    error
}

func (r *chunkReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 && r.err == nil {
		var more bool
		if r.unread, r.err, more = r.next(); !more {
			return 0, io.EOF
		}
	}
	size := copy(p, r.unread)
	r.unread = r.unread[size:]
	return size, r.err
}

// readSnapshot gives a base's RDB file to a function, whose failure to make sense of it is Damage.
func (a *Archive) readSnapshot(ctx context.Context, base *Base, use func(*bufio.Reader) error) error {
	next, stop := iter.Pull2(inOrder(ctx, base.Chunks, chunksAhead, func(ctx context.Context, i int) ([]byte, error) {
		return a.fetch(ctx, chunkName(base.Snapshot, i), nil)
	}))
	defer stop()
	chunks := &chunkReader{next: next}
	if err := use(bufio.NewReaderSize(chunks, batchBytes)); chunks.err == nil && err != nil {
		return a.damaged(base.Snapshot, "holds no snapshot: %v", err)
	}
	return chunks.err
}

// eachKey visits those of a base, in memory that it borrows from a keyspace.
func (a *Archive) eachKey(ctx context.Context, base *Base, data *keyspace.Keyspace, visit func(rdb.Key) error) (visitErr error) {
	if base.Snapshot == "" {
		return nil
	}
	options := rdb.Options{Encoding: &config.Default[config.Node]().Encoding}
	err := a.readSnapshot(ctx, base, func(r *bufio.Reader) error {
		_, err := rdb.Each(r, data, options, func(key rdb.Key) error {
			visitErr = visit(key)
			return visitErr
		})
		return err
	})
	if visitErr != nil {
		return visitErr
	}
	return err
}

// CheckSnapshot reads every key of a base.
func (a *Archive) CheckSnapshot(ctx context.Context, base *Base) error {
	scratch := keyspace.New(1, false)
	defer scratch.Close()
	return a.eachKey(ctx, base, scratch, func(rdb.Key) error { return nil })
}
