package node

import (
	"fmt"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/store/bookmarks"
)

// bookmarksField is the auxiliary field of a snapshot that says how far imports and standbys have come.
const bookmarksField = "holdfast-bookmarks-1"

// saveBookmarks comes at a snapshot's point.
func (d *dataSet) saveBookmarks(extras *rdb.Extras) {
	if saved := d.engine.Bookmarks.Snapshot(); len(saved) > 0 {
		extras.Series = append(extras.Series, rdb.Series{Name: bookmarksField, Texts: slices.Values([][]byte{saved})})
	}
}

// restoreBookmarks changes nothing until adopt is called.
func (d *dataSet) restoreBookmarks(extras rdb.Extras) (adopt func(), err error) {
	store, err := bookmarks.Load([]byte(extras.Aux[bookmarksField]))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", bookmarksField, err)
	}
	return func() { d.engine.Bookmarks.Adopt(store) }, nil
}
