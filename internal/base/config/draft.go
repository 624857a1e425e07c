package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/glob"
)

// A draft is a copy of some settings, to read and change by name. A table is bound to the
// fields of one struct and takes long to build, so a draft keeps both, and copies others in.
type draft[T Role] struct {
	settings T
	// source is what the settings are a copy of, or nil if they have been changed.
	source *T
	// names holds each name and alias in the order of the table, and places their indexes.
	names  []rowName
	places map[string]int
}

type rowName struct {
	text string
	row  *setting
}

func (d *draft[T]) copy(source *T) {
	if d.source == source {
		return
	}
	d.settings, d.source = *source, source
	common := roleOf(&d.settings).common()
	if common.ignored = maps.Clone(common.ignored); d.places != nil {
		return
	}
	rows := roleOf(&d.settings).table()
	d.places = map[string]int{}
	for i := range rows {
		for _, name := range rows[i].names() {
			d.places[name], d.names = len(d.names), append(d.names, rowName{name, &rows[i]})
		}
	}
}

// named returns the row with a name in any letter case, or nil.
func (d *draft[T]) named(name string) *setting {
	if place, known := d.places[strings.ToLower(name)]; known {
		return d.names[place].row
	}
	return nil
}

// matching returns in order the indexes of the names that match any of some glob patterns.
func (d *draft[T]) matching(patterns []string) (places []int) {
	for _, pattern := range patterns {
		if place, known := d.places[pattern]; known {
			places = append(places, place)
			continue
		}
		for place, name := range d.names {
			if glob.Match([]byte(pattern), []byte(name.text), true) {
				places = append(places, place)
			}
		}
		slices.Sort(places)
		places = slices.Compact(places)
	}
	slices.Sort(places)
	return slices.Compact(places)
}
