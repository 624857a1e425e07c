// Package disk is the door through which a node changes its data files, so that a test
// can crash it, or fail its disk, at any operation. Reading needs no such door.
package disk

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// An FS changes files.
type FS interface {
	// Append opens a file for writing at its end, and creates it if need be.
	Append(path string) (File, error)
	Truncate(path string, size int64) error
	Rename(from, to string) error
	Remove(path string) error
	// Mkdir succeeds if the directory is there already.
	Mkdir(path string) error
	// SyncDir makes a directory's entries outlive a power cut.
	SyncDir(path string) error
}

// A File is open for appending. Sync may run beside Write.
type File interface {
	io.WriteCloser
	// WriteAt and Truncate do not change where Write goes on.
	io.WriterAt
	Truncate(size int64) error
	// Sync makes the content and the length outlive a power cut.
	Sync() error
}

// OS is the real file system. Only the node's user can read the files that it creates.
type OS struct{}

// Append implements FS.
func (OS) Append(path string) (File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if _, err := file.Seek(0, io.SeekEnd); err != nil {
		file.Close()
		return nil, err
	}
	return osFile{file}, nil
}

type osFile struct{ *os.File }

func (f osFile) Sync() error { return syncData(f.File) }

// Truncate implements FS. It syncs the file.
func (fs OS) Truncate(path string, size int64) error {
	if err := os.Truncate(path, size); err != nil {
		return err
	}
	return syncPath(path)
}

// Rename implements FS.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// Remove implements FS.
func (OS) Remove(path string) error { return os.Remove(path) }

// Mkdir implements FS.
func (OS) Mkdir(path string) error { return os.MkdirAll(path, 0o755) }

// SyncDir implements FS.
func (OS) SyncDir(path string) error { return syncPath(path) }

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

// TempPrefix starts the name of a file that Replace has not finished.
const TempPrefix = "temp-"

// ErrUnsettled marks a failure of Replace after which either content may survive.
var ErrUnsettled = errors.New("the file was replaced, but its directory was not synced")

// Replace gives a file the content that write produces. Whenever the power fails, the
// file has its old content or all of the new.
//
// The content is first written under a name that depends only on path and writer, so that
// crashes leave no pile of files. Writers that may share a directory give different names.
func Replace(fs FS, path, writer string, write func(io.Writer) error) error {
	dir := filepath.Dir(path)
	temp := filepath.Join(dir, TempPrefix+writer+filepath.Base(path))
	if err := fs.Remove(temp); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	file, err := fs.Append(temp)
	if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = fs.Rename(temp, path)
	}
	if err != nil {
		_ = fs.Remove(temp) // The next attempt tries again.
		return err
	}
	if err := fs.SyncDir(dir); err != nil {
		return fmt.Errorf("%w: %w", ErrUnsettled, err)
	}
	return nil
}

// WriteFile is Replace for a small file that needs no FS. A new one is for its owner alone.
func WriteFile(path string, content []byte) error {
	if err := renameio.WriteFile(path, content, 0o600); err != nil {
		return err
	}
	return syncPath(filepath.Dir(path))
}
