package replay

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
)

// viewsAtOnce bounds the keys of one request.
const viewsAtOnce = 1000

// A crossing is a command that fills one key from the keys of other shards. It runs on a scratch
// engine, on copies of those.
type crossing struct {
	// args run on the scratch, in its only database.
	args        [][]byte
	destination []byte
	views       []dispatch.View
	// push, if set, is the command that takes the reply to the destination. Otherwise that gets the scratch's value.
	push []byte
	// patterns are those of SORT, which name more keys.
	patterns [][]byte
}

// routeCrossing needs no value for what the command does to its source, as a log has it only if it succeeded.
func (s *Stream) routeCrossing(db int, spec *dispatch.Spec, args [][]byte) error {
	r := &s.router
	c, into := &crossing{args: args}, db
	var leaves []byte
	switch spec.Name {
	case "rpoplpush", "brpoplpush":
		c, leaves = listMove(db, args, false, true)
	case "lmove", "blmove":
		c, leaves = listMove(db, args, parse.Is(args[3], "LEFT"), parse.Is(args[4], "LEFT"))
	case "rename", "renamenx":
		c.destination, c.views, leaves = args[2], []dispatch.View{{DB: db, Key: args[1], Whole: true}}, encode([]byte("DEL"), args[1])
	case "copy":
		c.args, c.destination, c.views = args[:3], args[2], []dispatch.View{{DB: db, Key: args[1], Whole: true}}
		for i := 3; i+1 < len(args); i++ {
			if parse.Is(args[i], "DB") {
				var err error
				if into, err = strconv.Atoi(string(args[i+1])); err != nil || s.checkDB(into) != nil {
					return errors.Join(err, s.checkDB(into))
				}
			}
		}
	default:
		for _, key := range r.keys {
			if key.Flags&dispatch.OW == 0 {
				c.views = append(c.views, dispatch.View{DB: db, Key: args[key.Index], Whole: true})
			}
			if key.Flags&dispatch.RO != 0 {
				continue
			} else if c.destination != nil && spec.Group() != "geo" { // Of STORE and STOREDIST, the last counts.
				return fmt.Errorf("the source ran %s, which changes keys of several shards here", spec.FullName())
			}
			c.destination = args[key.Index]
		}
		if c.destination == nil {
			return nil
		} else if spec.Name == "sort" {
			c.patterns = sortPatterns(args)
		}
	}
	if r.add(piece{to: s.ownerOf(c.destination), db: into, crossing: c}); leaves != nil {
		r.add(piece{to: s.ownerOf(args[1]), db: db, command: leaves})
	}
	return nil
}

func listMove(db int, args [][]byte, fromLeft, toLeft bool) (c *crossing, leaves []byte) {
	pop, push := []byte("RPOP"), []byte("RPUSH")
	if fromLeft {
		pop[0] = 'L'
	}
	if toLeft {
		push[0] = 'L'
	}
	c = &crossing{args: [][]byte{pop, args[1]}, destination: args[2], push: push, views: []dispatch.View{{DB: db, Key: args[1], Ends: 1}}}
	return c, encode(c.args...)
}

// sortPatterns returns the patterns of BY and GET that name keys, without their fields.
func sortPatterns(args [][]byte) (patterns [][]byte) {
	for i := 2; i+1 < len(args); i++ {
		if parse.Is(args[i], "STORE") {
			i++
		} else if parse.Is(args[i], "BY") || parse.Is(args[i], "GET") {
			i++
			pattern, afterStar := args[i], bytes.IndexByte(args[i], '*')+1
			if arrow := bytes.Index(pattern[afterStar:], []byte("->")); arrow >= 0 && afterStar+arrow+2 < len(pattern) {
				pattern = pattern[:afterStar+arrow]
			}
			if afterStar > 0 || parse.Is(args[i-1], "GET") && string(pattern) != "#" {
				patterns = append(patterns, pattern)
			}
		}
	}
	return patterns
}

// givers returns the other masters whose values a piece may need.
func (s *Stream) givers(p piece) (givers []*master) {
	if p.crossing.patterns != nil {
		givers = slices.Clone(s.masters)
	}
	for _, view := range p.crossing.views {
		givers = append(givers, s.ownerOf(view.Key))
	}
	return slices.DeleteFunc(givers, func(m *master) bool { return m == p.to })
}

// evaluate returns the commands that do to its destination what a crossing did.
func (s *Stream) evaluate(c *crossing) (commands []byte, err error) {
	engine := s.router.bare()
	scratch := engine.NewReplayer()
	defer func() {
		var freed <-chan struct{}
		engine.Exclusively(func() { freed = engine.Data.Flush(0, 0) })
		<-freed
		engine.Data.Heap().Trim()
	}()
	if err := s.fetch(scratch, c.views); err != nil {
		return nil, err
	}
	if c.patterns != nil {
		if err := s.fetchPatterns(scratch, c); err != nil {
			return nil, err
		}
	}
	reply, err := scratch.Evaluate(slices.Clone(c.args)...)
	if err != nil {
		return nil, err
	}
	if c.push != nil {
		element, err := readReply(reply)
		if err != nil || element.Null {
			return nil, errors.Join(err, fmt.Errorf("the source moved an element of the list %.100q, which the group lacks", c.args[1]))
		}
		return encode(c.push, c.destination, []byte(element.Text)), nil
	}
	if err = scratch.Show(dispatch.View{Key: c.destination, Whole: true}, appendTo(&commands)); commands == nil {
		commands = encode([]byte("DEL"), c.destination)
	}
	return commands, err
}

func readReply(reply []byte) (resp.Value, error) {
	return resp.ReadValue(bufio.NewReader(bytes.NewReader(reply)), math.MaxInt64)
}

func (s *Stream) fetchPatterns(scratch dispatch.Replayer, c *crossing) error {
	reply, err := scratch.Evaluate([]byte("SORT_RO"), c.args[1], []byte("BY"), []byte("nosort"))
	if err != nil {
		return err
	}
	elements, err := readReply(reply)
	if err != nil {
		return err
	}
	names := map[string]bool{}
	for _, pattern := range c.patterns {
		before, after, varies := bytes.Cut(pattern, []byte("*"))
		for i := 0; varies && i < len(elements.Elements); i++ {
			names[string(before)+elements.Elements[i].Text+string(after)] = true
		}
	}
	var views []dispatch.View
	for name := range maps.Keys(names) {
		if s.ownerOf([]byte(name)) != nil {
			views = append(views, dispatch.View{DB: c.views[0].DB, Key: []byte(name), Whole: true})
		}
	}
	return s.fetch(scratch, views)
}

// fetch copies keys to the scratch, as they are after all that has been queued.
func (s *Stream) fetch(scratch dispatch.Replayer, views []dispatch.View) error {
	byOwner := map[*master][]dispatch.View{}
	for _, view := range views {
		byOwner[s.ownerOf(view.Key)] = append(byOwner[s.ownerOf(view.Key)], view)
	}
	for m, views := range byOwner {
		if m.mark.Compare(s.at.Position) > 0 {
			return afresh("a shard has lost writes that it took from shard %d", m.shard)
		} else if err := s.flush(m); err != nil {
			return err
		}
		for some := range slices.Chunk(views, viewsAtOnce) {
			if err := m.tell(request{Step: show, Next: s.at, Views: some}, nil); err != nil {
				return err
			}
			_, commands, err := m.drain()
			if err != nil {
				return err
			}
			for args := range parseBody(commands) {
				if _, err := scratch.Evaluate(args...); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
