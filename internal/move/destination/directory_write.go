package destination

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-kv/holdfast/internal/base/disk"
)

const (
	// unfinishedPrefix starts the name of a file that is still being written. All are in the root, and
	// each is locked by its writer.
	unfinishedPrefix = ownPrefix + "unfinished-"
	// abandonedAfter is how long an unfinished file without a lock must have been left alone.
	abandonedAfter = time.Minute
	// lockName is the file on which writers take turns, where there are no hard links.
	lockName = ownPrefix + "lock"
	// maxPlacings is how often a writer makes a folder that others keep removing.
	maxPlacings = 100
)

func (d *directory) Create(ctx context.Context, name string, content []byte) error {
	return failure(d, "create", name, d.write(ctx, name, bytes.NewReader(content), d.placeIfAbsent))
}

func (d *directory) Upload(ctx context.Context, name string, content io.Reader) error {
	return failure(d, "write", name, d.write(ctx, name, content, os.Rename))
}

func (d *directory) write(ctx context.Context, name string, content io.Reader, place func(from, to string) error) (err error) {
	// The random name of the unfinished file would make one fault look like many.
	defer func() {
		if inner, ok := errors.AsType[*fs.PathError](err); ok && strings.HasPrefix(inner.Path, d.Path(unfinishedPrefix)) {
			err = inner.Err
		}
	}()
	if err := checkName(name); err != nil {
		return err
	}
	if err := d.prepare(); err != nil {
		return err
	}
	file, err := os.CreateTemp(d.root, unfinishedPrefix)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is gone: put it back, or run the command anew to begin afresh", d.root)
	} else if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	_ = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) // Where that fails, so does the attempt of removeAbandoned.
	if _, err := io.Copy(file, contextReader{ctx, content}); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	for range maxPlacings {
		if err = os.MkdirAll(d.Path(path.Dir(name)), 0o700); errors.Is(err, fs.ErrExist) {
			err = syscall.ENOENT // The folder came and went. That must not pass for the object.
		} else if err == nil {
			err = place(file.Name(), d.Path(name))
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// Another writer may have made any of the folders, or the object, and not have synced it yet.
	for folder := name; folder != "."; {
		folder = path.Dir(folder)
		if err := d.syncFolder(folder); err != nil {
			return err
		}
	}
	return err
}

func (d *directory) syncFolder(folder string) error {
	err := disk.OS{}.SyncDir(d.Path(folder))
	if d.isAbsent(err) || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil // It has been emptied since, or this kind of file system has nothing to sync.
	}
	return err
}

func (d *directory) placeIfAbsent(from, to string) error {
	switch err := d.link(from, to); {
	case errors.Is(err, fs.ErrExist):
		// NFS says so of our own link, if it had to send the request again.
		ours, _ := os.Stat(from)
		if theirs, _ := os.Stat(to); os.SameFile(ours, theirs) {
			return nil
		}
		return fs.ErrExist
	case errors.Is(err, syscall.EPERM), errors.Is(err, errors.ErrUnsupported):
		return d.renameIfAbsent(from, to)
	default:
		return err
	}
}

// renameIfAbsent is for file systems without hard links, such as exFAT and some network shares.
func (d *directory) renameIfAbsent(from, to string) error {
	lock, err := os.OpenFile(d.Path(lockName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return errors.New("the file system has neither hard links nor locks: " + err.Error())
	}
	if _, err := os.Lstat(to); err == nil {
		return fs.ErrExist
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(from, to)
}

// prepare makes the root before the first write, and tidies it now and then. It does not make it again:
// a root that has gone is more likely a volume that was unmounted than a wish to begin anew.
func (d *directory) prepare() error {
	last, now := d.tidied.Load(), time.Now()
	if now.Sub(time.Unix(last, 0)).Abs() < abandonedAfter {
		return nil
	}
	if last == 0 {
		if err := os.MkdirAll(d.root, 0o700); err != nil {
			return err
		}
		if err := disk.MakeDir(d.root); err != nil {
			return err
		}
	}
	d.tidied.Store(now.Unix())
	entries, _ := os.ReadDir(d.root) // The write itself reports a root that is of no use.
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), unfinishedPrefix) {
			removeAbandoned(d.Path(entry.Name()))
		}
	}
	return nil
}

// removeAbandoned removes an unfinished file if its writer was killed.
func removeAbandoned(path string) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && time.Since(info.ModTime()) > abandonedAfter &&
		unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
		_ = os.Remove(path) // The next look tries again.
	}
}
