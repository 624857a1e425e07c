package aof

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/disk"
)

// Two empty files are named like the parts that they speak of.
const (
	// pendingSuffix says that no manifest has listed these parts yet, so that a manifest
	// which is missing can be told from one that was never written.
	pendingSuffix = "pending"
	// lapsedSuffix takes back the claim of an increment that could no longer be written.
	lapsedSuffix = "lapsed"
)

func (l layout) marker(sequence int64, suffix string) string {
	return filepath.Join(l.dir, fmt.Sprint(l.name, ".", sequence, ".", suffix))
}

func (l layout) setMarker(fs disk.FS, sequence int64, suffix string) error {
	file, err := fs.Append(l.marker(sequence, suffix))
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), fs.SyncDir(l.dir))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, os.ErrNotExist)
}

// superseded is where the files go that a snapshot has outdated.
func (l layout) superseded() layout {
	return layout{filepath.Join(l.dir, "superseded-"+l.name), l.name}
}

// leftBehind returns the parts that Retire had yet to move when it was cut short.
func (l layout) leftBehind() (paths []string) {
	parts, _ := ReadManifest(l.superseded().manifest()) // Usually there is none.
	for _, part := range parts {
		if path := filepath.Join(l.dir, filepath.Base(part.Path)); exists(path) && (!exists(part.Path) || sameContent(path, part.Path)) {
			paths = append(paths, path)
		}
	}
	return paths
}

func sameContent(a, b string) bool {
	first, firstErr := Fingerprint(a)
	second, secondErr := Fingerprint(b)
	return firstErr == nil && secondErr == nil && first == second
}

// strandedPart returns a part that may hold data, in a directory without a manifest.
func (l layout) strandedPart() (string, error) {
	paths, _, err := l.numbered()
	leftBehind := l.leftBehind()
	for _, path := range paths {
		sequence, suffix, _ := l.parseName(filepath.Base(path))
		// Releases without the marker began with part 1, and wrote its base last.
		unfinished := exists(l.marker(sequence, pendingSuffix)) || sequence == 1 && suffix == "incr.aof" || suffix == lapsedSuffix
		if !unfinished && !strings.HasPrefix(filepath.Base(path), disk.TempPrefix) && !slices.Contains(leftBehind, path) {
			return path, nil
		}
	}
	return "", err
}

// Tidy removes what killed processes have left beside parts, which Find returned.
func Tidy(fs disk.FS, settings *config.Node, parts []Part) error {
	l := layoutOf(settings)
	if !exists(l.manifest()) {
		if err := l.moveTo(fs, l.superseded().dir, l.leftBehind()); err != nil {
			return err
		}
	}
	paths, _, err := l.numbered()
	paths = slices.DeleteFunc(paths, func(path string) bool {
		return slices.ContainsFunc(parts, func(part Part) bool { return path == part.Path || path == l.marker(part.sequence, lapsedSuffix) })
	})
	paths = l.tidyKept(fs, settings.AppendOnly && settings.ArchiveBacklogBytes > 0, parts, paths)
	if temp := filepath.Join(l.dir, disk.TempPrefix+l.name+ManifestSuffix); exists(temp) {
		paths = append(paths, temp)
	}
	// A marker must outlast the parts that it excuses.
	for _, markers := range []bool{false, true} {
		removed := false
		for _, path := range paths {
			if strings.HasSuffix(path, pendingSuffix) == markers && err == nil {
				err, removed = fs.Remove(path), true
			}
		}
		if removed && err == nil {
			err = fs.SyncDir(l.dir)
		}
	}
	return err
}

// Retire moves tidy files to where no node loads them, in place of those that were there, and
// returns that directory.
func Retire(fs disk.FS, settings *config.Node) (string, error) {
	l := layoutOf(settings)
	aside := l.superseded().dir
	entries, _ := os.ReadDir(aside) // Usually there is none.
	err := fs.Mkdir(aside)
	for _, entry := range entries {
		err = errors.Join(err, fs.Remove(filepath.Join(aside, entry.Name())))
	}
	if err = errors.Join(err, fs.SyncDir(l.dir)); err != nil {
		return "", err
	}
	// A single file that the parts took over from would be found in their place.
	if single := filepath.Join(settings.Dir, l.name); exists(single) {
		if err := (layout{dir: settings.Dir}).moveTo(fs, aside, []string{single}); err != nil || !exists(l.manifest()) {
			return aside, err
		}
	}
	// The manifest is copied, so that the parts are accounted for wherever the power fails.
	manifest, err := os.ReadFile(l.manifest())
	if err == nil {
		err = l.superseded().replaceManifest(fs, manifest)
	}
	if err == nil {
		err = fs.Remove(l.manifest())
	}
	if err = errors.Join(err, fs.SyncDir(l.dir)); err != nil {
		return "", err
	}
	return aside, Tidy(fs, settings, nil)
}

func (l layout) moveTo(fs disk.FS, dir string, paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	for _, path := range paths {
		if err := fs.Rename(path, filepath.Join(dir, filepath.Base(path))); err != nil {
			return err
		}
	}
	return errors.Join(fs.SyncDir(dir), fs.SyncDir(l.dir))
}
