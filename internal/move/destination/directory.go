package destination

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
)

// ownPrefix starts the names of the files in a directory that are no objects.
const ownPrefix = ".holdfast-"

// A directory has a file for each object. Several processes may share it.
type directory struct {
	root string
	// link is os.Link, but for the test of file systems that lack it.
	link func(from, to string) error
	// tidied is the Unix time at which a write last looked for abandoned files, or 0 before the first.
	tidied atomic.Int64
}

func newDirectory(root string) *directory { return &directory{root: root, link: os.Link} }

func (d *directory) Path(name string) string {
	return filepath.Join(d.root, filepath.FromSlash(name))
}

func (d *directory) Open(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	if err := checkPart(name, offset, length); err != nil {
		return nil, failure(d, "read", name, err)
	}
	if info, err := os.Stat(d.Path(name)); err == nil && info.IsDir() || d.isAbsent(err) {
		return nil, failure(d, "read", name, fs.ErrNotExist)
	}
	file, err := os.Open(d.Path(name))
	if err != nil {
		return nil, failure(d, "read", name, err)
	}
	if length == ToEnd {
		length = math.MaxInt64 - offset
	}
	return struct {
		io.Reader
		io.Closer
	}{contextReader{ctx, io.NewSectionReader(file, offset, length)}, file}, nil
}

// isAbsent also holds for a path that leads through an object, but not for a root that is a file.
func (d *directory) isAbsent(err error) bool {
	if errors.Is(err, syscall.ENOTDIR) {
		root, err := os.Stat(d.root)
		return err == nil && root.IsDir()
	}
	return errors.Is(err, fs.ErrNotExist)
}

func (d *directory) List(ctx context.Context, folder, after string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if cleaned, err := cleanFolder(folder); err != nil {
			yield("", failure(d, "list", folder, err))
		} else {
			d.walk(ctx, cleaned, after, yield)
		}
	}
}

func (d *directory) walk(ctx context.Context, folder, after string, yield func(string, error) bool) (more bool) {
	names, err := d.children(ctx, folder)
	if err != nil {
		yield("", failure(d, "list", folder, err))
		return false
	}
	for _, name := range names {
		if inner, isFolder := strings.CutSuffix(name, "/"); isFolder {
			if (name > after || strings.HasPrefix(after, name)) && !d.walk(ctx, inner, after, yield) {
				return false
			}
		} else if name > after && !yield(name, nil) {
			return false
		}
	}
	return true
}

// children gives each folder a last slash, so that it sorts as the names in it do.
func (d *directory) children(ctx context.Context, folder string) ([]string, error) {
	entries, err := os.ReadDir(d.Path(folder))
	if err != nil && !d.isAbsent(err) {
		return nil, err
	}
	names := make([]string, 0, len(entries))
	for _, entry := range entries {
		switch name := path.Join(folder, entry.Name()); {
		case strings.HasPrefix(entry.Name(), ownPrefix):
		case name == "lost+found": // The root of a volume has it, and only root may read it.
		case entry.IsDir():
			names = append(names, name+"/")
		default:
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, ctx.Err()
}

func (d *directory) Delete(ctx context.Context, names ...string) error {
	folders := map[string]bool{}
	for _, name := range names {
		if err := errors.Join(ctx.Err(), checkName(name)); err != nil {
			return failure(d, "delete", name, err)
		}
		if err := os.Remove(d.Path(name)); err != nil && !d.isAbsent(err) && !errors.Is(err, syscall.ENOTEMPTY) {
			return failure(d, "delete", name, err)
		}
		folders[path.Dir(name)] = true
	}
	for folder := range folders {
		// Only an empty folder can be removed, and a writer that was about to use it makes it again.
		for folder != "." && syscall.Rmdir(d.Path(folder)) == nil {
			folder = path.Dir(folder)
		}
		if err := d.syncFolder(folder); err != nil {
			return failure(d, "delete from", folder, err)
		}
	}
	return nil
}
