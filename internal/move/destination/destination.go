// Package destination is where backups and archives are kept: a directory, or a prefix in an S3
// bucket. It stores named objects, and knows nothing of what they hold.
package destination

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"regexp"
	"strings"
)

// ToEnd is a length for Open.
const ToEnd = -1

// A Store holds objects, whose names are paths with slashes. An object appears whole or not at all,
// outlives a power cut once the call has returned, and never changes. Errors name the object. A Store
// is safe for concurrent use.
type Store interface {
	// Create fails with fs.ErrExist if the object is there, even if another process is creating it just now.
	// After any other error, the object may or may not be there.
	Create(ctx context.Context, name string, content []byte) error
	// Upload is Create for content of any size, in bounded memory. It may replace an object that is there.
	Upload(ctx context.Context, name string, content io.Reader) error
	// Open reads a part of an object, or as much of that as there is. It fails with fs.ErrNotExist.
	Open(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error)
	// List yields the names under a folder at any depth, in the order of their bytes, from the first
	// that comes after a name. Either may be empty. Some S3 servers sort each folder by itself, so
	// after must not be a folder, and no name may go on from a folder's with a byte below "/", as
	// "a.json" does beside "a/1".
	List(ctx context.Context, folder, after string) iter.Seq2[string, error]
	// Delete passes over what is not there.
	Delete(ctx context.Context, names ...string) error
	// Path returns what a person would call an object or, without a name, the Store.
	Path(name string) string
}

// Open takes a directory or s3://bucket/prefix. It creates nothing, and calls no server.
func Open(address string) (Store, error) { return OpenWith(address, os.Getenv) }

// OpenWith is Open with the AWS variables taken from getenv. Profiles and roles, which count only
// if those give no keys, still read the process's own.
func OpenWith(address string, getenv func(string) string) (Store, error) {
	// No message repeats the address, which may have a password in it.
	switch scheme := schemePattern.FindStringSubmatch(address); {
	case address == "":
		return nil, errors.New("the destination is empty: give a directory, or s3://bucket/prefix")
	case scheme == nil && strings.HasPrefix(strings.ToLower(address), "s3:"):
		return nil, errors.New("an S3 destination starts with s3://, with two slashes")
	case scheme == nil:
		return newDirectory(address), nil
	case strings.EqualFold(scheme[1], "s3"):
		return openBucket(address[len(scheme[0]):], getenv)
	default:
		return nil, fmt.Errorf("a destination cannot start with %s. Give a directory, or s3://bucket/prefix with any other server than Amazon's in AWS_ENDPOINT_URL", scheme[0])
	}
}

var schemePattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*)://`)

var errBadName = errors.New("no object can have such a name")

// checkName keeps a name that came from a damaged object from leading out of the Store.
func checkName(name string) error {
	if !fs.ValidPath(name) || name == "." || strings.Contains("/"+name, "/"+ownPrefix) {
		return errBadName
	}
	return nil
}

// cleanFolder takes a folder with or without its last slash.
func cleanFolder(folder string) (string, error) {
	if folder = strings.TrimSuffix(folder, "/"); folder == "" {
		return "", nil
	}
	return folder, checkName(folder)
}

func checkPart(name string, offset, length int64) error {
	if offset < 0 || length < ToEnd {
		return fmt.Errorf("no object has %d bytes at offset %d", length, offset)
	}
	return checkName(name)
}

// failure names the object in an error, if there is one.
func failure(store Store, action, name string, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := err.(*fs.PathError); ok && inner.Path == store.Path(name) { //nolint:errorlint // A wrapper's text would be lost.
		err = inner.Err
	}
	return &fs.PathError{Op: action, Path: store.Path(name), Err: err}
}

// A contextReader stops a long copy once its context has ended.
type contextReader struct {
	ctx    context.Context
	source io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.source.Read(p)
}
