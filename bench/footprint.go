package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

const footprintHeading = `| Data | Target | Memory ratio (spread) | Resident bytes an element | Written in bulk | Loaded from a file |
|---|---|---|---|---|---|
`

// A footprint is a type of value with one sort of contents.
type footprint struct {
	name string
	// head is the command, with "key" for the key. The parts of one or more elements follow it.
	head  string
	parts []func(i int) string
	// total is how many elements all keys of a row have together: enough for 15 MB or more.
	total int
	sizes []int
	// singly says that a command takes only one element.
	singly bool
}

// The numbers are of all widths, as in applications: identifiers, counts and times.
func idOf(i int) string    { return strconv.Itoa(i * 7919 % 9_999_991) }
func countOf(i int) string { return strconv.Itoa(i * 31 % 1009) }
func timeOf(i int) string  { return strconv.Itoa(1_800_000_000_000 + i*7919%86_400_000) }
func mixedOf(i int) string { return [...]func(int) string{idOf, countOf, timeOf}[i%3](i) }

// textOf returns a name of 8 to 24 bytes.
func textOf(i int) string { return "user-abcdefghijkl"[:1+i*7%17] + fmt.Sprintf("%07d", i) }

func partsOf(parts ...func(int) string) []func(int) string { return parts }

func constant(text string) func(int) string { return func(int) string { return text } }

func degreesOf(step int) func(int) string {
	return func(i int) string { return fmt.Sprintf("%.4f", float64(i*step%600_000)/10_000) }
}

const (
	million         = 1_000_000
	footprintRounds = 2
)

var (
	footprintSizes = []int{10, 100, 1000, million}
	footprints     = []footprint{
		{"hash of numbers", "HSET key", partsOf(idOf, countOf), 3 * million, footprintSizes, false},
		{"hash of text", "HSET key", partsOf(textOf, textOf), million, footprintSizes, false},
		{"hash with TTLs", "HSETEX key EX 86400 FIELDS count", partsOf(textOf, idOf), million, footprintSizes, false},
		{"set of numbers", "SADD key", partsOf(idOf), 4 * million, footprintSizes, false},
		{"set of text", "SADD key", partsOf(textOf), 2 * million, footprintSizes, false},
		{"sorted set of numbers", "ZADD key", partsOf(countOf, idOf), 2 * million, footprintSizes, false},
		{"sorted set of text", "ZADD key", partsOf(timeOf, textOf), million, footprintSizes, false},
		{"list of numbers", "RPUSH key", partsOf(mixedOf), 6 * million, footprintSizes, false},
		{"list of text", "RPUSH key", partsOf(textOf), 3 * million, footprintSizes, false},
		{"stream of numbers", "XADD key *", partsOf(constant("id"), idOf, constant("n"), countOf, constant("at"), timeOf), million, footprintSizes, true},
		{"stream of text", "XADD key *", partsOf(constant("from"), textOf, constant("to"), textOf), million, footprintSizes, true},
		{"geo index", "GEOADD key", partsOf(degreesOf(7919), degreesOf(104_729), textOf), million, footprintSizes, false},
		{"HyperLogLog", "PFADD key", partsOf(textOf), 8 * million, []int{100, 1000}, false},
		{"bitmap", "SETBIT key", partsOf(func(i int) string { return strconv.Itoa(i % 1000 * 61) }, constant("1")), million, []int{10, 100}, true},
		{"string of a number", "SET key", partsOf(mixedOf), million, []int{1}, true},
		{"string of text", "SET key", partsOf(textOf), million, []int{1}, true},
	}
)

func (f footprint) rowName(size int) string {
	switch size {
	case 1:
		return "Footprint: " + f.name
	case million:
		return fmt.Sprintf("Footprint: %s, 1M", f.name)
	}
	return fmt.Sprintf("Footprint: %s, %d", f.name, size)
}

func footprintRows() (rows []row) {
	for _, f := range footprints {
		for _, size := range f.sizes {
			rows = append(rows, row{name: f.rowName(size), target: "≤ 1.0"})
		}
	}
	return rows
}

func measureFootprint(ctx context.Context, p plan, r row, _ [2]*server) (string, error) {
	for _, f := range footprints {
		if at := slices.IndexFunc(f.sizes, func(size int) bool { return f.rowName(size) == r.name }); at >= 0 {
			return f.measure(ctx, p, r, f.sizes[at])
		}
	}
	return "", fmt.Errorf("no data is called %q", r.name)
}

// measure writes the values element by element in each round. Memory hardly varies, so
// only one more round writes them in bulk, and then loads its snapshot into new processes.
func (f footprint) measure(ctx context.Context, p plan, r row, size int) (string, error) {
	elements := f.encode()
	var perElement [2][]float64
	var ratios []float64
	for range min(p.rounds, footprintRounds) {
		taken, _, err := load{f, elements, size, false}.round(ctx, p, r)
		if err != nil {
			return "", err
		}
		for side, bytes := range taken {
			perElement[side] = append(perElement[side], bytes/float64(f.total))
		}
		ratios = append(ratios, taken[0]/taken[1])
	}
	taken, loaded, err := load{f, elements, size, true}.round(ctx, p, r)
	return fmt.Sprintf("%s | %.1f / %.1f | %.2f | %.2f", r.verdict(ratios), median(perElement[0]), median(perElement[1]),
		taken[0]/taken[1], loaded[0]/loaded[1]), err
}

// encode returns the arguments of a million different elements.
func (f footprint) encode() [][]byte {
	elements := make([][]byte, million)
	var w resp.Writer
	for i := range elements {
		w.Rewind(0)
		for _, part := range f.parts {
			w.BulkString(part(i))
		}
		elements[i] = slices.Clone(w.Buffer)
	}
	return elements
}

// A load is one way to write a footprint's values, each of size elements.
type load struct {
	footprint
	elements [][]byte
	size     int
	inBulk   bool
}

// round returns by how much the values grow the resident set of new processes.
func (l load) round(ctx context.Context, p plan, r row) (taken, loaded [2]float64, err error) {
	err = p.onFreshPair(ctx, r, func(side int, s *server, empty int) (err error) {
		if err = l.write(ctx, s); err == nil {
			taken[side], err = s.settledAbove(empty)
		}
		if err == nil && l.inBulk {
			loaded[side], err = s.reloadedAbove(ctx, empty)
		}
		return err
	})
	return taken, loaded, err
}

// reloadedAbove is settledAbove for a new process that starts from this one's snapshot.
func (s *server) reloadedAbove(ctx context.Context, empty int) (float64, error) {
	if err := s.client.Save(ctx).Err(); err != nil {
		return 0, err
	}
	keys, dir := s.client.DBSize(ctx).Val(), filepath.Join(s.dir, "reloaded")
	if err := errors.Join(os.Mkdir(dir, 0o700), os.Rename(filepath.Join(s.dir, "dump.rdb"), filepath.Join(dir, "dump.rdb"))); err != nil {
		return 0, err
	}
	next, err := start(ctx, s.program, "--dir", dir)
	defer next.stop()
	if err == nil {
		err = await(ctx, "loading", func() bool { return next.client.DBSize(ctx).Val() == keys })
	}
	if err != nil {
		return 0, err
	}
	return next.settledAbove(empty)
}

// write fills one key after another.
func (l load) write(ctx context.Context, s *server) error {
	const bulkElements = 1000
	step := 1
	if l.inBulk && !l.singly {
		step = min(l.size, bulkElements)
	}
	var head resp.Writer
	words := strings.Fields(strings.Replace(l.head, "count", strconv.Itoa(step), 1))
	return s.pipe(ctx, l.total/step, func(batch *resp.Writer, n int) {
		i := n * step
		if i%l.size == 0 {
			words[1] = numbered("key:", i/l.size)
			head.Rewind(0)
			head.Array(len(words) + step*len(l.parts))
			for _, word := range words {
				head.BulkString(word)
			}
		}
		batch.Raw(head.Buffer)
		for _, element := range l.elements[i%million:][:step] {
			batch.Raw(element)
		}
	})
}
