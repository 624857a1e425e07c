package node_test

import (
	"bytes"
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/disk"
)

// A testDisk is the real disk, which also knows what a power cut would leave of it.
type testDisk struct {
	disk.OS

	mu sync.Mutex
	// before runs ahead of each operation, under mu. With an error the operation fails,
	// and a write gets half of its bytes through.
	before func(operation, path string) error
	// entries is the directories as they are, and syncedEntries as they were last synced.
	entries, syncedEntries map[string]*inode
}

// An inode is a file's content as it is, and as it was last synced. Neither changes in place.
type inode struct{ data, synced []byte }

// newTestDisk takes the files that are in dir as synced.
func newTestDisk(t *testing.T, dir string) *testDisk {
	d := &testDisk{entries: map[string]*inode{}}
	err := filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var data []byte
			data, err = os.ReadFile(path)
			d.entries[path] = &inode{data: data, synced: data}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	d.syncedEntries = maps.Clone(d.entries)
	return d
}

func (d *testDisk) intercept(before func(operation, path string) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.before = before
}

// fail makes an operation fail on the files whose names contain a text, until mend is called.
func (d *testDisk) fail(failing, text string, err error) (mend func()) {
	d.intercept(func(operation, path string) error {
		if operation == failing && strings.Contains(filepath.Base(path), text) {
			return err
		}
		return nil
	})
	return func() { d.intercept(nil) }
}

func (d *testDisk) do(operation, path string, real func() error, record func()) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.before != nil {
		err = d.before(operation, path)
	}
	if err == nil {
		err = real()
	}
	if err == nil {
		record()
	}
	return err
}

// A sync only needs recording.
func noNeed() error { return nil }

func (d *testDisk) Append(path string) (disk.File, error) {
	f := &testFile{disk: d, path: path}
	return f, d.do("open", path, func() (err error) {
		f.File, err = d.OS.Append(path)
		return err
	}, func() {
		if d.entries[path] == nil {
			d.entries[path] = new(inode)
		}
		f.inode = d.entries[path]
	})
}

func (d *testDisk) Truncate(path string, size int64) error {
	return d.do("truncate", path, func() error { return os.Truncate(path, size) }, func() {
		kept := d.entries[path].data[:size]
		*d.entries[path] = inode{kept, kept}
	})
}

func (d *testDisk) Rename(from, to string) error {
	return d.do("rename", to, func() error { return os.Rename(from, to) }, func() {
		d.entries[to] = d.entries[from]
		delete(d.entries, from)
	})
}

func (d *testDisk) Remove(path string) error {
	return d.do("remove", path, func() error { return os.Remove(path) }, func() { delete(d.entries, path) })
}

func (d *testDisk) SyncDir(dir string) error {
	return d.do("syncdir", dir, noNeed, func() {
		maps.DeleteFunc(d.syncedEntries, func(path string, _ *inode) bool { return filepath.Dir(path) == dir })
		for path, node := range d.entries {
			if filepath.Dir(path) == dir {
				d.syncedEntries[path] = node
			}
		}
	})
}

type testFile struct {
	disk.File
	disk  *testDisk
	path  string
	inode *inode
}

func (f *testFile) Write(p []byte) (int, error) { return f.WriteAt(p, -1) }

// WriteAt takes -1 for the file's end.
func (f *testFile) WriteAt(p []byte, at int64) (n int, err error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.disk.before != nil {
		if err = f.disk.before("write", f.path); err != nil {
			p = p[:len(p)/2]
		}
	}
	old := f.inode.data
	if at < 0 {
		at = int64(len(old))
	}
	n, realErr := f.File.WriteAt(p, at)
	f.inode.data = slices.Concat(old[:at], p[:n], old[min(int(at)+n, len(old)):])
	return n, cmp.Or(realErr, err)
}

func (f *testFile) Truncate(size int64) error {
	return f.disk.do("truncate", f.path, func() error { return f.File.Truncate(size) }, func() { f.inode.data = f.inode.data[:size] })
}

func (f *testFile) Sync() error {
	return f.disk.do("sync", f.path, noNeed, func() { f.inode.synced = f.inode.data })
}

// An image is the files that a crash leaves, by their paths below the node's directory.
type image map[string]string

// wrecks returns what a power cut could leave now. The caller holds mu.
func (d *testDisk) wrecks(dir string) []image {
	synced := func(n *inode) []byte { return n.synced }
	// Removals may reach the disk ahead of what was created or renamed before them.
	pruned := maps.Clone(d.syncedEntries)
	maps.DeleteFunc(pruned, func(path string, _ *inode) bool { return d.entries[path] == nil })
	return []image{
		imageOf(dir, d.syncedEntries, synced), imageOf(dir, pruned, synced), imageOf(dir, d.entries, synced),
		imageOf(dir, d.entries, (*inode).torn), imageOf(dir, d.entries, withStaleSector(0)), imageOf(dir, d.entries, withStaleSector(1)),
	}
}

// changed returns the part of what was synced that has been overwritten since.
func (n *inode) changed() (from, to int) {
	for to = min(len(n.data), len(n.synced)); to > 0 && n.data[to-1] == n.synced[to-1]; {
		to--
	}
	for from < to && n.data[from] == n.synced[from] {
		from++
	}
	return from, to
}

// torn has half of what is not synced. An append is followed by some zeros.
func (n *inode) torn() []byte {
	if from, to := n.changed(); from < to {
		return slices.Concat(n.data[:(from+to)/2], n.synced[(from+to)/2:])
	}
	kept := min((len(n.synced)+len(n.data))/2, len(n.data))
	return slices.Concat(n.data[:kept], make([]byte, (len(n.data)-kept)/2))
}

// withStaleSector has all that is not synced, except for one of the sectors that were overwritten.
func withStaleSector(index int) func(*inode) []byte {
	const sectorBytes = 512
	return func(n *inode) []byte {
		from, to := n.changed()
		if from = (from/sectorBytes + index) * sectorBytes; from >= to {
			return n.synced
		}
		content := bytes.Clone(n.data)
		copy(content[from:], n.synced[from:min(from+sectorBytes, len(n.synced))])
		return content
	}
}

func imageOf(dir string, entries map[string]*inode, content func(*inode) []byte) image {
	files := image{}
	for path, node := range entries {
		files[strings.TrimPrefix(path, dir)] = string(content(node))
	}
	return files
}

func (files image) writeTo(t *testing.T, dir string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// startOnTestDisk starts a node whose disk the test controls.
func startOnTestDisk(t *testing.T, args ...string) (*process, *testDisk) {
	p := newProcess(t)
	d := newTestDisk(t, p.dir)
	p.fs = d
	p.start(args...)
	t.Cleanup(func() { d.intercept(nil) })
	return p, d
}
