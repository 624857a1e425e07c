package backup

import (
	"bufio"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/move/destination"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/slots"
)

// A file is one snapshot. If no manifest describes it, its Part has only a name and all slots.
type file struct {
	store destination.Store
	Part
}

func (f *file) path() string { return f.store.Path(f.File) }

// A contentError says that a file could be read and matches its manifest, but is no sound snapshot.
type contentError struct{ error }

func (e contentError) Unwrap() error { return e.error }

// each visits the keys in the file's slots, and returns its function libraries.
func (f *file) each(ctx context.Context, visit func(rdb.Key, slots.Slot) error) (libraries [][]byte, err error) {
	object, err := f.store.Open(ctx, f.File, 0, destination.ToEnd)
	if err != nil {
		return nil, err
	}
	defer object.Close()
	content := newFingerprint(object)
	var stopped error
	extras, err := f.parse(content, func(key rdb.Key, slot slots.Slot) error {
		if stopped = ctx.Err(); stopped == nil {
			stopped = visit(key, slot)
		}
		return stopped
	})
	if stopped != nil {
		return nil, stopped
	} else if f.SHA256 != "" {
		_, _ = io.Copy(io.Discard, content) // content keeps the error.
	}
	switch {
	case content.err != nil && !errors.Is(content.err, io.EOF):
		return nil, fmt.Errorf("%s: %w", f.path(), content.err)
	case f.SHA256 != "" && content.bytes != f.Bytes:
		return nil, fmt.Errorf("%s is not the file that was saved: it has %d bytes, and the manifest says %d", f.path(), content.bytes, f.Bytes)
	case f.SHA256 != "" && content.sum() != f.SHA256:
		return nil, fmt.Errorf("%s is not the file that was saved: its SHA-256 differs from the manifest's", f.path())
	case err != nil:
		return nil, contentError{fmt.Errorf("%s: %w", f.path(), err)}
	}
	return extras.Functions, nil
}

func (f *file) parse(content io.Reader, visit func(rdb.Key, slots.Slot) error) (extras rdb.Extras, err error) {
	if strings.HasSuffix(strings.ToLower(f.File), gzipSuffix) {
		if content, err = gzip.NewReader(content); err != nil {
			return extras, err
		}
	}
	return transfer.EachKey(bufio.NewReaderSize(content, readBufferBytes), f.Slots, 0, visit)
}

// An inventory describes the keys of a file, expired or not.
type inventory struct {
	keys   int64
	lastDB int
	used   slots.Set
	sizes  transfer.Sizes
}

func (f *file) inspect(ctx context.Context) (*inventory, error) {
	found := new(inventory)
	_, err := f.each(ctx, func(key rdb.Key, slot slots.Slot) error {
		found.keys, found.lastDB = found.keys+1, max(found.lastDB, key.DB)
		found.used.Add(slot)
		found.sizes[slot] += key.Bytes()
		return nil
	})
	return found, err
}

// A fingerprint takes the size and the SHA-256 of what is read through it, and keeps the error that ends that.
type fingerprint struct {
	from  io.Reader
	hash  hash.Hash
	bytes int64
	err   error
}

func newFingerprint(from io.Reader) *fingerprint { return &fingerprint{from: from, hash: sha256.New()} }

func (f *fingerprint) Read(p []byte) (n int, _ error) {
	if f.err == nil {
		n, f.err = f.from.Read(p)
		f.hash.Write(p[:n])
		f.bytes += int64(n)
	}
	return n, f.err
}

func (f *fingerprint) sum() string { return hex.EncodeToString(f.hash.Sum(nil)) }
