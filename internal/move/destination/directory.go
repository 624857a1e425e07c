package destination

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/disk"
)

// unfinishedPrefix starts the name of a file that is still being written.
const unfinishedPrefix = ".unfinished-"

type directory string

func (d directory) Path(name string) string {
	return filepath.Join(string(d), filepath.FromSlash(name))
}

func (d directory) Create(ctx context.Context, name string, content []byte) error {
	return d.Upload(ctx, name, bytes.NewReader(content))
}

func (d directory) Upload(_ context.Context, name string, content io.Reader) error {
	target := d.Path(name)
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(target), unfinishedPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if _, err = io.Copy(file, content); err == nil {
		err = file.Sync()
	}
	if err == nil {
		err = os.Link(file.Name(), target) // Unlike a rename, it replaces nothing.
	}
	if err != nil {
		return err
	}
	return disk.OS{}.SyncDir(filepath.Dir(target))
}

func (d directory) Open(_ context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	file, err := os.Open(d.Path(name))
	if err != nil {
		return nil, err
	}
	if length == ToEnd {
		length = math.MaxInt64 - offset
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(file, offset, length), file}, nil
}

func (d directory) List(_ context.Context, folder, after string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) { d.walk(folder, after, yield) }
}

func (d directory) walk(folder, after string, yield func(string, error) bool) (more bool) {
	entries, err := os.ReadDir(d.Path(folder))
	if err != nil {
		return errors.Is(err, fs.ErrNotExist) || yield("", err)
	}
	for _, entry := range entries {
		switch name := path.Join(folder, entry.Name()); {
		case strings.HasPrefix(entry.Name(), unfinishedPrefix):
		case entry.IsDir():
			if (name+"/" > after || strings.HasPrefix(after, name+"/")) && !d.walk(name, after, yield) {
				return false
			}
		case name > after && !yield(name, nil):
			return false
		}
	}
	return true
}

func (d directory) Delete(_ context.Context, names ...string) error {
	for _, name := range names {
		if err := os.Remove(d.Path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
