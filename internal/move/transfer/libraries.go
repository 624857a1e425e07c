package transfer

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/lua/script"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
)

// ErrBadLibrary is the error of AddLibraries that would come again.
var ErrBadLibrary = errors.New("a function library does not load")

// AddLibraries loads function libraries, in place of any with their names. A cluster's
// are with the sentinels, and a single shard's in its data.
func (g Group) AddLibraries(ctx context.Context, sentinels *control.Sentinels, sources [][]byte) error {
	libraries, err := loadAll(sources)
	if err != nil || len(sources) == 0 {
		return err
	}
	if g.Cluster {
		_, err = sentinels.ChangeShared(ctx, g.Group, func(shared *topology.Shared) error {
			for _, library := range libraries.All() {
				shared.Functions[library.Name] = library.Source
			}
			return nil
		})
		return err
	}
	sink, err := g.openSink(ctx, allSlots())
	defer sink.close()
	if err != nil {
		return err
	}
	for _, library := range libraries.All() {
		if err := sink.masters[0].Ask(loadLibrary, library.Source); err != nil {
			return err
		}
	}
	return sink.commit()
}

// SetLibraries is AddLibraries that also deletes all others.
func (g Group) SetLibraries(ctx context.Context, sentinels *control.Sentinels, sources [][]byte) error {
	libraries, err := loadAll(sources)
	if err != nil {
		return err
	}
	if !g.Cluster {
		sink, err := g.openSink(ctx, allSlots())
		defer sink.close()
		if err == nil {
			err = sink.masters[0].Ask(loadLibraries, string(rdb.DumpFunctions(libraries.Sources())))
		}
		if err != nil {
			return err
		}
		return sink.commit()
	}
	wanted := map[string]string{}
	for name := range g.Shared.Functions {
		wanted[name] = ""
	}
	for _, library := range libraries.All() {
		wanted[library.Name] = library.Source
	}
	if !maps.Equal(wanted, g.Shared.Functions) {
		_, err = sentinels.ChangeShared(ctx, g.Group, func(shared *topology.Shared) error {
			maps.Copy(shared.Functions, wanted)
			return nil
		})
	}
	return err
}

func loadAll(sources [][]byte) (libraries *script.Libraries, err error) {
	libraries = new(script.Libraries)
	for _, source := range sources {
		if libraries, err = libraries.With([][]byte{source}, script.LoadOptions{Replace: true, Patient: true}); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrBadLibrary, err)
		}
	}
	return libraries, nil
}
