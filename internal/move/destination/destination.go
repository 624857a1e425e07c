// Package destination is where backups and archives are kept: a directory, or a prefix in an S3
// bucket. It stores named objects, and knows nothing of what they hold.
package destination

import (
	"context"
	"io"
	"iter"
)

// ToEnd is a length for Open.
const ToEnd = -1

// A Store holds objects, whose names are paths with slashes. An object appears whole or not at all,
// outlives a power cut once the call has returned, and never changes. Errors name the object. A Store
// is safe for concurrent use.
type Store interface {
	// Create fails with fs.ErrExist if the object is there, even if another process is creating it just now.
	Create(ctx context.Context, name string, content []byte) error
	// Upload is Create for content of any size, in bounded memory. It may replace an object that is there.
	Upload(ctx context.Context, name string, content io.Reader) error
	// Open reads a part of an object, or as much of that as there is. It fails with fs.ErrNotExist.
	Open(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error)
	// List yields the names under a folder at any depth, in the order of their bytes, from the first
	// that comes after a name. Either may be empty.
	List(ctx context.Context, folder, after string) iter.Seq2[string, error]
	// Delete passes over what is not there.
	Delete(ctx context.Context, names ...string) error
	// Path returns what a person would call an object or, without a name, the Store.
	Path(name string) string
}

// Open takes a directory or s3://bucket/prefix. It creates nothing.
func Open(address string) (Store, error) {
	return directory(address), nil
}
