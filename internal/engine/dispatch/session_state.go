package dispatch

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
)

// maxStateBytes bounds a session's details, which travel in answers and receipts.
const maxStateBytes = 1 << 20

// details is the part of a session.State that only masters read. Receipts store it, so fields may only be added.
type details struct {
	// Texts that clients choose freely are bytes, which JSON keeps as they are.
	User           []byte `json:"user"`
	DB             int    `json:"db,omitempty"`
	Name           string `json:"name,omitempty"`
	Library        string `json:"library,omitempty"`
	LibraryVersion string `json:"library_version,omitempty"`

	Replies         ReplyMode `json:"replies,omitempty"`
	NoEvict         bool      `json:"no_evict,omitempty"`
	NoTouch         bool      `json:"no_touch,omitempty"`
	ExpectsDebugger bool      `json:"expects_debugger,omitempty"`
	ImportSource    bool      `json:"import_source,omitempty"`
	Monitor         bool      `json:"monitor,omitempty"`

	// Subscriptions go by their kinds, and are missing if there are too many.
	Subscriptions [][][]byte `json:"subscriptions,omitempty"`

	Spoiled   bool          `json:"spoiled,omitempty"`
	WatchedIn session.Frame `json:"watched_in,omitempty"`
	Watches   []watchNote   `json:"watches,omitempty"`

	Prefixes [][]byte `json:"prefixes,omitempty"`
	Redirect int64    `json:"redirect,omitempty"`
	OptIn    bool     `json:"opt_in,omitempty"`
	OptOut   bool     `json:"opt_out,omitempty"`
	NoLoop   bool     `json:"no_loop,omitempty"`
	Caching  bool     `json:"caching,omitempty"`
}

// An outline is the part of a session's state that is quick to compare. The rest is in its Profile.
type outline struct {
	traits           session.Traits
	queued           int
	subscriptions    uint64
	watchedIn        session.Frame
	watchNotes       uint64
	replies          ReplyMode
	caching, spoiled bool
}

// sessionMemory knows when a session's state was last put in words, and who has that.
type sessionMemory struct {
	state   session.State
	outline outline
	profile Profile
	updates uint64
	// unanswered and unsigned say that the proxy, and the receipts, lack state.
	unanswered, unsigned bool
}

func (s *Session) outline(replies ReplyMode, caching bool) outline {
	cl := s.client
	t, tracking := &cl.transaction, &cl.profile.Tracking
	o := outline{subscriptions: cl.Subscriber.Changes(), watchedIn: t.watchedIn, watchNotes: t.notes.changes, replies: replies, caching: caching, spoiled: t.spoiled}
	trait := func(trait session.Traits, has bool) {
		if has {
			o.traits |= trait
		}
	}
	trait(session.LoggedIn, cl.authenticated)
	trait(session.RESP3, cl.Conn.Reply.RESP3)
	trait(session.InMulti, cl.profile.InMulti)
	trait(session.Watching, t.watchedIn != 0)
	trait(session.Rewatches, t.watchedIn != 0 && !t.notes.partial)
	trait(session.Listens, cl.profile.Monitor || cl.Subscriber.Active())
	trait(session.Tracks, tracking.On)
	trait(session.Broadcast, tracking.Broadcast)
	trait(session.Redirects, tracking.Redirect != 0)
	trait(session.Muted, replies != RepliesOn)
	if trait(session.Spoiled, t.spoiled); !t.spoiled {
		o.queued = len(t.queue)
	}
	return o
}

// sameProfiles leaves out what is in an outline.
func sameProfiles(a, b *Profile) bool {
	s, t := &a.Tracking, &b.Tracking
	return a.User == b.User && a.DB == b.DB && a.Name == b.Name && a.Library == b.Library && a.LibraryVersion == b.LibraryVersion &&
		a.NoEvict == b.NoEvict && a.NoTouch == b.NoTouch && a.ExpectsDebugger == b.ExpectsDebugger && a.ImportSource == b.ImportSource &&
		a.Monitor == b.Monitor && s.Redirect == t.Redirect && s.OptIn == t.OptIn && s.OptOut == t.OptOut && s.NoLoop == t.NoLoop &&
		slices.Equal(s.Prefixes, t.Prefixes)
}

// remember puts the state in words again, if it has changed.
func (s *Session) remember(now outline) {
	cl, m := s.client, &s.memory
	same := now == m.outline && (cl.updates == m.updates || sameProfiles(&cl.profile, &m.profile))
	if m.updates = cl.updates; same && m.state != nil {
		return
	}
	p, tracking := &cl.profile, &cl.profile.Tracking
	d := details{
		User: []byte(p.User.Name), DB: p.DB, Name: p.Name, Library: p.Library, LibraryVersion: p.LibraryVersion,
		Replies: now.replies, NoEvict: p.NoEvict, NoTouch: p.NoTouch, ExpectsDebugger: p.ExpectsDebugger, ImportSource: p.ImportSource, Monitor: p.Monitor,
		Subscriptions: s.listSubscriptions(), Spoiled: now.spoiled, WatchedIn: now.watchedIn, Watches: cl.transaction.notes.all,
		Redirect: tracking.Redirect, OptIn: tracking.OptIn, OptOut: tracking.OptOut, NoLoop: tracking.NoLoop, Caching: now.caching,
	}
	for _, prefix := range tracking.Prefixes {
		d.Prefixes = append(d.Prefixes, []byte(prefix))
	}
	text, _ := json.Marshal(d) // It has no type that could fail.
	if len(text) > maxStateBytes {
		cl.engine.Logger.Warn("closing a client of a proxy whose name, library and tracked prefixes take too much", "client", cl.Conn.RemoteAddr(), "bytes", len(text))
		cl.Conn.Close()
		return
	}
	m.state, m.outline, m.profile = session.AppendState(m.state[:0], now.traits, now.queued, text), now, *p
	m.unanswered, m.unsigned = true, true
}

// stateToSign returns the state that the running command will leave, or nothing if the frame's receipts have that.
func (s *Session) stateToSign(p *plan) session.State {
	return s.unsignedState(s.client.Replies.next(), s.client.keepsCaching(p))
}

func (s *Session) unsignedState(replies ReplyMode, caching bool) session.State {
	s.remember(s.outline(replies, caching))
	if !s.memory.unsigned {
		return nil
	}
	s.memory.unsigned = false
	return s.memory.state
}

// stateToAnswer returns nothing if the frame has not changed the state.
func (s *Session) stateToAnswer() session.State {
	s.remember(s.outline(s.client.Replies, s.client.Caching))
	if !s.memory.unanswered {
		return nil
	}
	s.memory.unanswered, s.memory.unsigned = false, false
	return s.memory.state
}

// Attach takes up the state in such a message.
func (s *Session) Attach(m *session.Message) error {
	cl, e := s.client, s.client.engine
	state, lost := session.State(m.Note), m.Flags&session.Lost != 0
	traits, queued, text := state.Parts()
	if len(text) == 0 {
		// The proxy may have passed over what a step has answered.
		cl.transaction.Discard()
		s.memory.unanswered = s.memory.state != nil
		return nil
	}
	var d details
	if err := json.Unmarshal(text, &d); err != nil {
		return err
	}
	user := e.Users.Get(string(d.User))
	if user == nil {
		return fmt.Errorf("its user %q is gone", d.User)
	} else if d.DB < 0 || d.DB >= e.Data.Databases() {
		return fmt.Errorf("it uses database %d, and this node has only %d", d.DB, e.Data.Databases())
	}
	cl.Update(func(p *Profile) {
		p.User, p.DB, p.Name, p.Library, p.LibraryVersion = user, d.DB, d.Name, d.Library, d.LibraryVersion
		p.NoEvict, p.NoTouch, p.ExpectsDebugger, p.ImportSource = d.NoEvict, d.NoTouch, d.ExpectsDebugger, d.ImportSource
	})
	cl.Conn.SetRESP3(traits.Has(session.RESP3))
	if cl.Monitor(d.Monitor); !traits.Has(session.Listens) {
		cl.Subscriber.Close()
	} else if lost {
		if err := s.resumeListening(&d, m.Heard); err != nil {
			return err
		}
	}
	s.resumeTracking(traits, &d)
	s.resumeTransaction(traits, &d)
	cl.authenticated, cl.Replies, cl.Caching = traits.Has(session.LoggedIn), d.Replies, d.Caching
	// A session on another link may have come first, and redirected what this one was not here to take.
	if s.memory.state == nil && e.Tracker.redirectsTo(cl.Conn.ID()) {
		cl.pushInvalidation(nil, true, server.Hold{})
	}
	s.memory = sessionMemory{state: bytes.Clone(state), outline: s.outline(d.Replies, d.Caching), profile: cl.profile, updates: cl.updates}
	s.memory.outline.queued = queued
	if lost {
		cl.lastWrite = e.Log.End()
		cl.sendInvalidation(nil, server.Hold{})
	}
	return nil
}

func (s *Session) resumeTracking(traits session.Traits, d *details) {
	tracking := Tracking{
		On: traits.Has(session.Tracks), Broadcast: traits.Has(session.Broadcast), OptIn: d.OptIn, OptOut: d.OptOut, NoLoop: d.NoLoop, Redirect: d.Redirect,
	}
	for _, prefix := range d.Prefixes {
		tracking.Prefixes = append(tracking.Prefixes, string(prefix))
	}
	s.client.Track(tracking)
}

// resumeTransaction leaves the queue empty. The proxy knows whether a watch has been lost.
func (s *Session) resumeTransaction(traits session.Traits, d *details) {
	t := &s.client.transaction
	if t.dropQueue(); t.watchedIn != d.WatchedIn {
		t.Unwatch()
		t.watchedIn = d.WatchedIn
	}
	t.notes.set(d.Watches, traits&(session.Watching|session.Rewatches) == session.Watching)
	s.resumeWatches()
	if t.spoiled = d.Spoiled; traits.Has(session.InMulti) {
		t.Begin()
	}
}
