package destination

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"
)

func TestEmptyFoldersGoWithoutHarmToWriters(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	var writing sync.WaitGroup
	for writer := range 4 {
		writing.Go(func() {
			store, name := newDirectory(root), fmt.Sprint("a/b/c/", writer)
			for range 40 {
				if err := store.Create(t.Context(), name, nil); err != nil {
					t.Error(err)
				}
				if err := store.Delete(t.Context(), name); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writing.Wait()
	if left := must(os.ReadDir(root)); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestOnlyTheUnfinishedFilesOfDeadWritersAreRemoved(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	content, slowly := io.Pipe()
	uploaded := make(chan error)
	go func() { uploaded <- newDirectory(root).Upload(t.Context(), "slow", content) }()
	must(slowly.Write(nil))
	dead := filepath.Join(root, unfinishedPrefix+"dead")
	check(t, os.WriteFile(dead, nil, 0o600))
	for _, entry := range must(os.ReadDir(root)) {
		check(t, os.Chtimes(filepath.Join(root, entry.Name()), time.Time{}, time.Now().Add(-2*abandonedAfter)))
	}
	if names := must(list(t.Context(), newDirectory(root), "", "")); names != nil {
		t.Errorf("unfinished files are listed: %q", names)
	}
	check(t, newDirectory(root).Create(t.Context(), "other", nil))
	_, err := os.Stat(dead)
	wantError(t, err, fs.ErrNotExist)
	slowly.Close()
	check(t, <-uploaded)
}

func TestAFileIsNoEmptyDirectory(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(file, nil, 0o600))
	_, err := list(t.Context(), newDirectory(file), "", "")
	wantError(t, err, syscall.ENOTDIR, file)
	wantError(t, newDirectory(file).Create(t.Context(), "a", nil), syscall.ENOTDIR, file)
}
