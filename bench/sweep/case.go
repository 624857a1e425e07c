// Package sweep compares the CPU time that Holdfast and Valkey take for each command.
// It owns the cases and how one is timed, and leaves starting the servers to its caller.
// docs/command-costs.md describes the method.
package sweep

import (
	"fmt"
	"slices"
)

// A Venue is a pair of servers that are compared.
type Venue int

// The venues.
const (
	// Standalone is Holdfast and Valkey.
	Standalone Venue = iota
	// BesideRedis is Holdfast and Redis, for the commands that Valkey lacks.
	BesideRedis
	// Cluster is Holdfast and Valkey, each the master of all slots.
	Cluster
)

// A dataset says what each key of a case holds at the start.
type dataset struct {
	name string
	// load is the template of the commands that fill one key.
	load  string
	sizes []int
	// unitBytes is set where a size counts bytes, and not elements.
	unitBytes bool
	// numbers repeats each case with integers for elements and values.
	numbers bool
	// shared loads the data once, for commands on the whole keyspace.
	shared bool
}

// at returns the data in other sizes.
func (d dataset) at(sizes ...int) dataset {
	d.sizes = sizes
	return d
}

// textOnly is for commands that do not look at the elements.
func (d dataset) textOnly() dataset {
	d.numbers = false
	return d
}

// and returns the data with more commands run on each key.
func (d dataset) and(name, load string) dataset {
	d.name, d.load = name, d.load+" ; "+load
	return d
}

// A group is templates of requests on one dataset, by what they do to it.
type group struct {
	on    dataset
	venue Venue
	// keep can be repeated for ever on one key.
	keep []string
	// nibble add or take one element, so a key serves until its size has changed by a quarter.
	nibble []string
	// consume need a fresh key for each request.
	consume []string
	// bystanders is how many other connections are open. Each has sent greeting.
	bystanders int
	greeting   string
	// lua keeps the rows out of the mean, since they time the interpreter.
	lua bool
}

var groups = slices.Concat(stringGroups, keyGroups, hashGroups, setGroups, listGroups, zsetGroups,
	streamGroups, bitmapGroups, hyperLogLogGroups, geoGroups, serverGroups, luaGroups)

// A benchCase is one request at one size.
type benchCase struct {
	*group
	request string
	size    int
	numbers bool
	// keys is how many are loaded, and supply how many requests those can serve.
	keys, supply int
}

const (
	// reusedElements and freshElements bound the data of a case that keeps it, or uses it up.
	reusedElements, freshElements = 2000, 50_000
	reusedKeys, freshKeys         = 100, 10_000
	bytesPerElement               = 200
	endless                       = 1 << 30
)

func allCases() (cases []benchCase) {
	for i := range groups {
		g := &groups[i]
		for _, size := range g.on.sizes {
			elements, nibbles := max(size, 1), max(size/4, 1)
			if g.on.unitBytes {
				elements = 1 + size/bytesPerElement
			}
			reused, fresh := min(max(reusedElements/elements, 1), reusedKeys), min(max(freshElements/elements, 2), freshKeys)
			if g.on.shared {
				reused = 1
			}
			add := func(requests []string, keys, supply int) {
				for _, request := range requests {
					cases = append(cases, benchCase{g, request, size, false, keys, supply})
					if g.on.numbers {
						cases = append(cases, benchCase{g, request, size, true, keys, supply})
					}
				}
			}
			add(g.keep, reused, endless)
			add(g.nibble, fresh, fresh*nibbles)
			add(g.consume, fresh, fresh)
		}
	}
	return cases
}

// data describes what the case runs on, as in "hash 100 numbers".
func (c benchCase) data() string {
	text := c.on.name
	if c.size > 0 {
		text += fmt.Sprint(" ", c.size)
	}
	if c.numbers {
		text += " numbers"
	}
	return text
}

// name is what a pattern is matched against.
func (c benchCase) name() string { return c.data() + ": " + c.request }
