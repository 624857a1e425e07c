package backup

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/move/destination"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
)

const (
	bucketScheme = "s3://"
	gzipSuffix   = ".gz"
	// archiveName is at the top of every archive.
	archiveName = "archive.json"
)

// ErrArchive is wrapped by Open's error for an archive.
var ErrArchive = errors.New("is an archive")

var shardFile = regexp.MustCompile(`^shard-\d+\.rdb$`)

// IsNamedBy reports whether an address is in a bucket, or is a backup's directory or manifest.
func IsNamedBy(address string) bool {
	exists := func(name string) bool {
		_, err := os.Stat(filepath.Join(address, name))
		return err == nil
	}
	return strings.HasPrefix(address, bucketScheme) || filepath.Base(address) == manifestName || exists(manifestName) || exists(unfinishedName)
}

// Open takes one backup, by its place or its manifest. Or it takes RDB files, and places that hold such files at their top.
func Open(ctx context.Context, addresses ...string) (*Files, error) {
	all := new(Files)
	for _, address := range addresses {
		found, err := openOne(ctx, address)
		if err != nil {
			return nil, err
		} else if found.Manifest != nil && len(addresses) > 1 {
			return nil, fmt.Errorf("%s is a backup, so name nothing else beside it", address)
		}
		all.Manifest, all.files = found.Manifest, append(all.files, found.files...)
	}
	return all, nil
}

func openOne(ctx context.Context, address string) (*Files, error) {
	place, name, err := split(address)
	if err != nil {
		return nil, err
	}
	store, err := destination.Open(place)
	if err != nil {
		return nil, err
	} else if name != "" && name != manifestName {
		return &Files{files: []*file{plainFile(store, name)}}, nil
	}
	manifest, err := readManifest(ctx, store)
	if errors.Is(err, fs.ErrNotExist) && name == "" {
		return openWithoutManifest(ctx, store)
	} else if err != nil {
		return nil, err
	}
	found := &Files{Manifest: manifest}
	for _, part := range manifest.Parts {
		found.files = append(found.files, &file{store, part})
	}
	return found, nil
}

// split returns no name for a directory or a prefix. In a bucket, only the ending tells an object from those.
func split(address string) (place, name string, err error) {
	if rest, inBucket := strings.CutPrefix(address, bucketScheme); inBucket {
		if at := strings.LastIndexByte(rest, '/'); at >= 0 && (isSnapshotName(rest) || rest[at+1:] == manifestName) {
			return bucketScheme + rest[:at], rest[at+1:], nil
		}
		return address, "", nil
	}
	info, err := os.Stat(address)
	switch {
	case err != nil || info.IsDir():
		return address, "", err
	case !info.Mode().IsRegular():
		return "", "", fmt.Errorf("%s is no ordinary file, and a restore has to read it twice", address)
	}
	return filepath.Dir(address), filepath.Base(address), nil
}

func isSnapshotName(name string) bool {
	return strings.HasSuffix(strings.TrimSuffix(strings.ToLower(name), gzipSuffix), ".rdb")
}

func plainFile(store destination.Store, name string) *file {
	return &file{store, Part{File: name, Slots: allSlots()}}
}

func openWithoutManifest(ctx context.Context, store destination.Store) (*Files, error) {
	if object, err := store.Open(ctx, archiveName, 0, destination.ToEnd); err == nil {
		object.Close()
		return nil, fmt.Errorf("%s %w", store.Path(""), ErrArchive)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	found, unfinished := new(Files), false
	for name, err := range store.List(ctx, "", "") {
		if err != nil {
			return nil, err
		}
		// Some systems put a hidden file of attributes beside each that they copy.
		if unfinished = unfinished || name == unfinishedName; isSnapshotName(name) && !strings.Contains(name, "/") && name[0] != '.' {
			found.files = append(found.files, plainFile(store, name))
		}
	}
	switch {
	case unfinished || slices.ContainsFunc(found.files, func(f *file) bool { return f.isOfABackup(ctx) }):
		return nil, fmt.Errorf("%s is not a whole backup: it has no %s\nUse another or, to take what its files hold, name each of them", store.Path(""), manifestName)
	case len(found.files) == 0:
		return nil, fmt.Errorf("%s has no %s, and no *.rdb at its top", store.Path(""), manifestName)
	}
	return found, nil
}

// isOfABackup finds one that has lost its manifest, or that 0.1.0 did not finish. Another server's file may have the same name.
func (f *file) isOfABackup(ctx context.Context) bool {
	if !shardFile.MatchString(f.File) {
		return false
	}
	object, err := f.store.Open(ctx, f.File, 0, readBufferBytes)
	if err != nil {
		return true
	}
	defer object.Close()
	fields, err := rdb.Head(bufio.NewReader(object))
	return err != nil || fields["holdfast-ver"] != ""
}
