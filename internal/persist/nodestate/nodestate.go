// Package nodestate owns the file in which a managed node keeps what must outlive its
// process: its id, its fence and the newest topology that it has seen.
package nodestate

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/holdfast-kv/holdfast/internal/base/disk"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

const (
	// FileName is the file's name in the node's directory.
	FileName = "node.json"
	// format versions the file. Added fields leave it alone.
	format = 1
)

// State is the content of the file.
type State struct {
	Format int             `json:"format"`
	ID     topology.NodeID `json:"id"`
	Fence  topology.Epoch  `json:"fence"`
	// Durable says that its latest run in an in-sync set synced every write.
	Durable bool `json:"durable,omitempty"`
	// Topology is nil until the node has registered.
	Topology *topology.Group `json:"topology,omitempty"`
}

// A File is a node's state, and its exclusive hold on its directory.
type File struct {
	// dir is nil for a state that is only in memory.
	dir *os.File

	// mu guards state, which is what the disk holds, and orders the writes.
	mu    sync.Mutex
	state State
}

// Open reads the state in dir, or creates that of a new node.
func Open(dir string) (*File, error) {
	handle, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	f := &File{dir: handle}
	if err = unix.Flock(int(handle.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		err = fmt.Errorf("another node is using the directory %s: give each its own --dir", dir)
	}
	if err == nil {
		// A process that is killed while it writes leaves one of these.
		_ = disk.RemoveNumbered(disk.OS{}, dir, "."+FileName, "")
		err = f.load()
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Peek returns the topology that is stored in dir, or nil. It takes no hold, and leaves any fault for Open to report.
func Peek(dir string) *topology.Group {
	text, _ := os.ReadFile(filepath.Join(dir, FileName))
	state, _ := parse(text)
	return state.Topology
}

// InMemory returns the state of a new node that has no file. It can be used again after Close.
func InMemory() *File { return &File{state: newState()} }

func newState() State { return State{Format: format, ID: topology.NewID[topology.NodeID]()} }

// Close releases the directory.
func (f *File) Close() { _ = f.dir.Close() }

// State returns what the disk holds.
func (f *File) State() State {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.state
}

// RaiseFence returns once a fence of at least epoch is on disk.
func (f *File) RaiseFence(epoch topology.Epoch) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	next := f.state
	if epoch <= next.Fence {
		return nil
	}
	next.Fence = epoch
	return f.write(next)
}

// SetTopology stores a topology, and State.Durable.
func (f *File) SetTopology(group *topology.Group, durable bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	next := f.state
	next.Topology, next.Durable = group, durable
	return f.write(next)
}

func (f *File) path() string { return filepath.Join(f.dir.Name(), FileName) }

func (f *File) load() error {
	text, err := os.ReadFile(f.path())
	if errors.Is(err, fs.ErrNotExist) {
		return f.write(newState())
	}
	if err != nil {
		return err
	}
	if f.state, err = parse(text); err != nil {
		return fmt.Errorf("%s: %w", f.path(), err)
	}
	return nil
}

func parse(text []byte) (State, error) {
	var state State
	err := json.Unmarshal(text, &state)
	switch {
	case state.Format > format || state.Topology != nil && state.Topology.Format > topology.Format:
		return state, errors.New("a later release of Holdfast wrote it: start that release")
	case err == nil && (state.Format < 1 || !topology.ValidID(state.ID)):
		err = errors.New("it lacks a format or a node id")
	}
	if err != nil {
		return state, fmt.Errorf("the file is damaged (%w): remove it to start as a new node", err)
	}
	return state, nil
}

func (f *File) write(next State) error {
	if f.dir == nil {
		f.state = next
		return nil
	}
	text, err := json.MarshalIndent(next, "", "  ")
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(f.path(), append(text, '\n'), 0o600, renameio.WithTempDir(f.dir.Name())); err != nil {
		return err
	}
	if err := f.dir.Sync(); err != nil {
		return err
	}
	f.state = next
	return nil
}
