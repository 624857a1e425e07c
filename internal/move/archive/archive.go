// Package archive owns the format of a continuous archive, and reads and writes one. It knows no group:
// package archiver fills an archive, and restores and standbys draw on it.
//
// An archive is one numbered series of entries, each of which only one writer can create. An entry lists
// changes, most of which are sections of the shards' logs. The Catalog is the sum of all changes, and is
// stored now and then so that nobody need read them all. docs/formats.md has the layout.
package archive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/move/destination"
)

const (
	// format is the version of an archive's layout. Added fields leave it alone.
	format = 1
	// ManifestName is the object by which an archive is known.
	ManifestName     = "archive.json"
	maxManifestBytes = 64 << 10
)

// ErrNoArchive says that a destination has none.
var ErrNoArchive = errors.New("there is no archive")

// A Manifest says whose archive it is. It alone is never encrypted, and never changes.
type Manifest struct {
	Format  int              `json:"format"`
	ID      string           `json:"id"`
	Group   string           `json:"group"`
	GroupID topology.GroupID `json:"group_id"`
	Created time.Time        `json:"created"`
	// Salt is there if the archive is encrypted. Proof is the other fields, sealed.
	Salt  []byte `json:"salt,omitempty"`
	Proof []byte `json:"proof"`
}

// Encrypted reports whether the archive needs a key.
func (m *Manifest) Encrypted() bool { return len(m.Salt) > 0 }

func (m *Manifest) facts() []byte {
	return fmt.Appendf(nil, "%d %s %q %s %d", m.Format, m.ID, m.Group, m.GroupID, m.Created.Unix())
}

// An Archive is safe for concurrent use, except that one goroutine at a time calls Refresh or writes entries.
type Archive struct {
	Manifest
	store  destination.Store
	sealer *sealer

	catalog atomic.Pointer[Catalog]
	// recent spares a standby reading each header twice.
	recent [recentHeaders]atomic.Pointer[header]
}

// A Damage is an object that is missing, or is not what was stored under its name.
type Damage struct {
	Path, Problem string
}

const isMissing = "is missing"

func (d *Damage) Error() string { return d.Path + " " + d.Problem }

// IsDamage reports whether an error is one, and not a failure to reach the destination.
func IsDamage(err error) bool { return errors.As(err, new(*Damage)) }

func (a *Archive) damaged(name, format string, args ...any) error {
	return &Damage{Path: a.store.Path(name), Problem: fmt.Sprintf(format, args...)}
}

// Open reads an archive's manifest. key is empty unless it is encrypted. Refresh must follow.
func Open(ctx context.Context, store destination.Store, key string) (*Archive, error) {
	a := &Archive{store: store}
	text, err := a.read(ctx, ManifestName, 0, maxManifestBytes)
	if IsDamage(err) {
		return nil, a.explainAbsence(ctx, err)
	} else if errors.Is(err, syscall.ENOTDIR) {
		return nil, fmt.Errorf("%w in %s, which is not a directory", ErrNoArchive, a)
	} else if err != nil {
		return nil, err
	}
	switch err := json.Unmarshal(text, &a.Manifest); {
	case a.Format > format:
		return nil, fmt.Errorf("%s has format %d, and this release reads up to %d\nUse a later release", store.Path(ManifestName), a.Format, format)
	case err != nil || a.Format < 1:
		return nil, a.damaged(ManifestName, "is not an archive's manifest")
	case a.Encrypted() && key == "":
		return nil, fmt.Errorf("%s is encrypted\nGive its key with --key-file or HOLDFAST_ARCHIVE_KEY", a)
	case !a.Encrypted() && key != "":
		return nil, fmt.Errorf("a key was given, but %s is not encrypted\nLeave the key out, or begin an encrypted archive in a new destination", a)
	}
	if a.sealer, err = newSealer(a.ID, key, a.Salt); err != nil {
		return nil, err
	}
	switch facts, err := a.sealer.open(ManifestName, a.Proof, nil); {
	case errors.Is(err, errNotAuthentic):
		return nil, fmt.Errorf("the key does not open %s", store.Path(ManifestName))
	case err != nil || string(facts) != string(a.facts()):
		return nil, a.damaged(ManifestName, "has been changed")
	}
	a.catalog.Store(new(Catalog))
	return a, nil
}

// explainAbsence tells a destination without an archive from an archive without its manifest.
func (a *Archive) explainAbsence(ctx context.Context, missing error) error {
	for name, err := range a.store.List(ctx, logFolder, "") {
		if _, isEntry := seqOf(name); err == nil && isEntry {
			return fmt.Errorf("%w\nPut it back, or begin a new archive in another destination", missing)
		}
		break
	}
	return fmt.Errorf("%w in %s", ErrNoArchive, a)
}

// Begin opens a group's archive for a writer, and creates it in a destination that is empty.
func Begin(ctx context.Context, store destination.Store, key string, group *topology.Group) (*Archive, error) {
	a, err := Open(ctx, store, key)
	if errors.Is(err, ErrNoArchive) {
		if err = create(ctx, store, key, group); err == nil || errors.Is(err, fs.ErrExist) {
			a, err = Open(ctx, store, key)
		}
	}
	if err != nil {
		return nil, err
	}
	if a.GroupID != group.ID {
		return nil, Unfit{fmt.Errorf("%s is the archive of another group, called %q and archived since %s\nGive each group a destination of its own",
			a, a.Group, a.Created.Format(time.RFC3339))}
	}
	// Nothing else keeps two archivers from writing over each other.
	switch err := store.Create(ctx, ManifestName, a.Manifest.encode()); {
	case err == nil:
		return nil, Unfit{fmt.Errorf("%s ignores If-None-Match, so it cannot keep an archive safe", a)}
	case !errors.Is(err, fs.ErrExist):
		return nil, err
	}
	return a, nil
}

// Unfit is a refusal of a destination that trying again does not cure.
type Unfit struct{ error }

func create(ctx context.Context, store destination.Store, key string, group *topology.Group) error {
	for name, err := range store.List(ctx, "", "") {
		if err != nil {
			return err
		} else if _, err := (&Archive{store: store}).read(ctx, ManifestName, 0, 1); err == nil {
			return fs.ErrExist // Another archiver was quicker.
		}
		return Unfit{fmt.Errorf("%s is no archive, and is not empty: it has %s\nGive the archive a directory or a prefix of its own", store.Path(""), name)}
	}
	m := Manifest{Format: format, ID: topology.NewID[string](), Group: group.Name, GroupID: group.ID, Created: time.Now().UTC().Truncate(time.Second)}
	if key != "" {
		m.Salt = []byte(topology.NewID[string]())
	}
	sealer, err := newSealer(m.ID, key, m.Salt)
	if err != nil {
		return err
	}
	m.Proof = sealer.seal(nil, ManifestName, m.facts())
	return store.Create(ctx, ManifestName, m.encode())
}

func (m *Manifest) encode() []byte {
	text, _ := json.MarshalIndent(m, "", "  ") // It has no type that could fail.
	return append(text, '\n')
}

// String returns its destination.
func (a *Archive) String() string { return a.store.Path("") }

// Catalog returns what the archive held at the last Refresh or entry. It never changes.
func (a *Archive) Catalog() *Catalog { return a.catalog.Load() }

// read returns a Damage for an object that is missing.
func (a *Archive) read(ctx context.Context, name string, offset, length int64) ([]byte, error) {
	content, err := a.store.Open(ctx, name, offset, length)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, a.damaged(name, isMissing)
	} else if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}

// fetch reads an object that is sealed whole, and appends what it holds.
func (a *Archive) fetch(ctx context.Context, name string, to []byte) ([]byte, error) {
	sealed, err := a.read(ctx, name, 0, destination.ToEnd)
	if err == nil {
		if to, err = a.sealer.open(name, sealed, to); err != nil {
			err = a.damaged(name, "%v", err)
		}
	}
	return to, err
}

func (a *Archive) fetchJSON(ctx context.Context, name string, into any) error {
	text, err := a.fetch(ctx, name, nil)
	if err == nil && json.Unmarshal(text, into) != nil {
		return a.damaged(name, "does not hold what belongs there")
	}
	return err
}

func (a *Archive) storeJSON(ctx context.Context, name string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return a.storeOnce(ctx, name, a.sealer.seal(nil, name, text))
}

// storeOnce is for a name that no other writer would give other content. It is there already if a reply was lost.
func (a *Archive) storeOnce(ctx context.Context, name string, sealed []byte) error {
	if err := a.store.Create(ctx, name, sealed); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
