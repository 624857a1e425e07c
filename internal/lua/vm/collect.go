package vm

import "github.com/holdfast-kv/holdfast/internal/lua/value"

// collectFully is for the places where Go code holds no value. Elsewhere that might have
// read one from a weak table, so collect takes those for strong ones.
func (s *State) collectFully() {
	s.now += tick
	s.weakens = true
	s.collect()
	s.weakens = false
	if s.planCollection(); s.supervisor != nil {
		s.nextCheck = min(s.nextCheck, s.collectAt, s.askAt)
	}
}

// collect frees all that cannot be reached. It stops the script meanwhile, and nothing else.
func (s *State) collect() {
	before := s.bytes
	s.sparedWeak = false
	s.valueBlocks.renew()
	s.fieldBlocks.renew()
	s.byteBlocks.renew()
	s.cellBlocks.renew()
	s.markRoots()
	for len(s.gray) > 0 {
		v := s.gray[len(s.gray)-1]
		s.gray = s.gray[:len(s.gray)-1]
		s.markContents(v)
	}
	for _, table := range s.porous {
		s.eraseDead(table)
	}
	clear(s.porous)
	s.porous = s.porous[:0]
	s.threads.sweep(s.now, s.freeThread)
	s.cells.sweep(s.now, s.freeCell)
	s.functions.sweep(s.now, s.freeFunction)
	s.chunks.sweep(s.now, s.freeLink)
	s.tables.sweep(s.now, s.freeTable)
	s.strings.sweep(s.now, s.freeString)
	s.rechainStrings()
	s.askAt -= before - s.bytes // What was freed may now be garbage for Go, and take room until that collects.
	if s.fuel -= s.slots(); s.sparedWeak {
		s.askForPause()
	}
}

func (h *heap) slots() int {
	return len(h.tables.stamps) + len(h.strings.stamps) + len(h.functions.stamps) + len(h.cells.stamps)
}

func (s *State) markRoots() {
	s.findYoung(value.Table, s.tables.stamps)
	s.findYoung(value.Function, s.functions.stamps)
	s.findYoung(value.Thread, s.threads.stamps)
	for handle, stamp := range s.chunks.stamps {
		if stamp == s.now {
			s.markAll(s.chunks.at(uint32(handle)).constants)
		}
	}
	for handle, stamp := range s.cells.stamps {
		if stamp == s.now {
			s.mark(*s.cells.at(uint32(handle)).at)
		}
	}
	for _, l := range s.links {
		s.markLink(l)
	}
	s.markAll(s.pinned)
	s.markAll([]Value{s.main.Value(), s.thrown, s.lastResult})
}

func (h *heap) findYoung(kind value.Kind, stamps []uint32) {
	for handle, stamp := range stamps {
		if stamp == h.now {
			h.gray = append(h.gray, value.Object(kind, uint32(handle)))
		}
	}
}

func (h *heap) mark(v Value) {
	switch handle := v.Handle(); {
	case v.Is(value.String):
		h.strings.mark(handle, h.now)
	case v.Is(value.Table) && h.tables.mark(handle, h.now),
		v.Is(value.Function) && h.functions.mark(handle, h.now),
		v.Is(value.Thread) && h.threads.mark(handle, h.now):
		if h.markDepth == maxMarkDepth {
			h.gray = append(h.gray, v)
			return
		}
		h.markDepth++
		h.markContents(v)
		h.markDepth--
	}
}

func (h *heap) markContents(v Value) {
	switch v.Kind() {
	case value.Table:
		h.markTable(h.Table(v))
	case value.Function:
		h.markFunction(h.functions.at(v.Handle()))
	default:
		h.markThread(h.threads.at(v.Handle()))
	}
}

func (h *heap) markAll(values []Value) {
	for _, v := range values {
		if !v.IsNumber() {
			h.mark(v)
		}
	}
}

// isDead reports, after marking, whether a value is about to be freed.
func (h *heap) isDead(v Value) bool {
	switch v.Kind() {
	case value.String:
		return h.strings.stamps[v.Handle()] != h.now
	case value.Table:
		return h.tables.stamps[v.Handle()] != h.now
	case value.Function:
		return h.functions.stamps[v.Handle()] != h.now
	case value.Thread:
		return h.threads.stamps[v.Handle()] != h.now
	}
	return false
}

// markTable treats strings in a weak table as Lua does: they are values, and stay.
func (h *heap) markTable(table *Table) {
	var weakKeys, weakValues, hasDeleted bool
	if table.meta != 0 {
		h.mark(value.Object(value.Table, table.meta))
		if weakKeys, weakValues = h.weakness(table); !h.weakens && (weakKeys || weakValues) {
			weakKeys, weakValues, h.sparedWeak = false, false, true
		}
	}
	for _, v := range table.elements {
		if !v.IsNumber() && (!weakValues || v.Is(value.String)) {
			h.mark(v)
		}
	}
	for i := range table.fields {
		f := &table.fields[i]
		if f.value == value.Nil {
			hasDeleted = true
			continue
		}
		if !weakKeys || f.key.Is(value.String) {
			h.mark(f.key)
		}
		if !weakValues || f.value.Is(value.String) {
			h.mark(f.value)
		}
	}
	if weakKeys || weakValues || hasDeleted {
		h.porous = append(h.porous, table)
	}
}

func (h *heap) weakness(table *Table) (keys, values bool) {
	if mode := h.tables.at(table.meta).field(h.events[onMode]); mode.Is(value.String) {
		letters := h.Text(mode)
		for _, letter := range value.BeforeZero(letters[:min(len(letters), maxModeBytes)]) {
			keys, values = keys || letter == 'k', values || letter == 'v'
		}
	}
	return keys, values
}

// eraseDead also forgets the keys of deleted fields, whose handles will soon mean something else.
func (h *heap) eraseDead(table *Table) {
	for i, v := range table.elements {
		if h.isDead(v) {
			table.elements[i] = value.Nil
		}
	}
	for i := range table.fields {
		if f := &table.fields[i]; h.isDead(f.key) {
			f.key, f.value = value.Nil, value.Nil
		} else if h.isDead(f.value) {
			f.value = value.Nil
		}
	}
}

func (h *heap) markFunction(f *function) {
	if f.routine != nil {
		h.markLink(f.routine.link)
	}
	for _, c := range f.cells {
		if c != nil && h.cells.mark(c.handle, h.now) {
			h.mark(*c.at)
		}
	}
}

func (h *heap) markLink(l *link) {
	if h.chunks.mark(l.handle, h.now) {
		h.markAll(l.constants)
	}
}

// markThread wipes the stack above what is in use. A later call may take those slots
// without writing them, and the next collection must not meet a freed handle there.
func (h *heap) markThread(t *Thread) {
	used := t.top
	if len(t.frames) > 0 {
		if f := t.frame(); f.function.routine != nil {
			used = max(used, f.base+int(f.function.routine.Registers))
		}
	}
	h.markAll(t.stack[:used])
	clear(t.stack[used:])
	for _, c := range t.open {
		h.cells.mark(c.handle, h.now)
	}
}
