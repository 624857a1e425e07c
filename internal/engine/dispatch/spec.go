// Package dispatch runs commands. It finds a command's keys, locks their stripes,
// checks that this node may serve them, calls the handler, logs its effects and
// holds its reply until they are committed.
//
// It contains no handlers and does not decide the node's role: it obeys a State.
package dispatch

import (
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/slots"
)

// A Spec describes a command. Dispatch, ACL, COMMAND and the manual all read it.
type Spec struct {
	// Name is in lower case. A subcommand's is its own word alone.
	Name string
	// Arity counts the arguments and the name. -n means n or more.
	Arity int
	Flags Flags
	// Refine goes with Scripting. It returns the flags by which a call is admitted,
	// which depend on what the script declares.
	Refine func(args [][]byte, flags Flags) Flags
	// Prepare, if set, does slow work before the command takes its stripes. The handler gets the result, or the error, from Prepared.
	Prepare func(c *Call) (any, error)
	// Categories holds those that Flags and the Family do not imply.
	Categories acl.Category
	Keys       []KeySpec
	// FindKeys replaces Keys in finding the keys, where options decide them. It
	// appends to found, and must accept any arguments that fit Arity.
	FindKeys func(args [][]byte, found []KeyArg) []KeyArg
	// SessionSlot, if set, returns the slot by which a command without keys is routed when it comes
	// through a proxy. It must accept any arguments that fit Arity.
	SessionSlot func(args [][]byte) (slots.Slot, bool)
	// Element, unless zero, is the argument that names a field or member of the
	// first key, so that a pipeline can load it ahead.
	Element int
	// Channels says which arguments are channels, for ACL.
	Channels ChannelSpec
	// Secret reports whether an argument must stay out of MONITOR and SLOWLOG.
	Secret func(args [][]byte, index int) bool
	// Quotes is the index from which the arguments are another command, with its own secrets.
	Quotes int
	// Tips tell cluster clients how to route the command.
	Tips []string
	// Weigh is for a command that can take far more memory than its arguments. It changes
	// nothing, and must accept any arguments that fit Arity.
	Weigh func(*Call) Weight
	// Run writes one reply, or returns an error, which replaces what it wrote. A
	// handler that fails has changed nothing. A container may have none.
	Run func(*Call) error
	// RunAdmin takes the place of Run in a command that needs more than the data.
	RunAdmin    func(*AdminCall) error
	Subcommands []Spec
	// Syntax shows the arguments after the name, for HELP.
	Syntax  string
	Summary string
	// Differs says how the command differs from Redis's, for the manual.
	Differs string
	// Instead, if set, has the command refused through a proxy, and says what to do in its place.
	Instead string

	// The table fills in the rest.
	fullName string
	group    string
	number   int
	// hasOneKey says that the first argument is always the only key.
	hasOneKey   bool
	subcommands map[string]*Spec
	children    []*Spec
}

// FullName returns the name with that of its container, as in "client|list".
func (s *Spec) FullName() string { return s.fullName }

// Group returns the name of the command's family.
func (s *Spec) Group() string { return s.group }

// Number returns the command's place in Table.All.
func (s *Spec) Number() int { return s.number }

// Accepts reports whether a command of so many words fits the arity.
func (s *Spec) Accepts(words int) bool { return words == s.Arity || s.Arity < 0 && words >= -s.Arity }

// A Family is commands that share a group of the manual and an ACL category.
type Family struct {
	Group    string
	Category acl.Category
	Commands []Spec
}

// A ChannelSpec names the arguments from First to Last as channels. Last may be -1.
type ChannelSpec struct {
	First, Last int
	Patterns    bool
}

// Among returns the range of the channels among so many arguments. It is empty if the command has none.
func (c ChannelSpec) Among(args int) (first, end int) {
	if c.First == 0 {
		return 0, 0
	}
	return c.First, (c.Last+args)%args + 1
}

// Flags are a command's properties.
type Flags uint32

// These flags are Redis's, in the order of flagNames.
const (
	Write Flags = 1 << iota
	ReadOnly
	DenyOOM
	Admin
	PubSub
	NoScript
	Blocking
	// Loading and Stale allow the command while data is loading, and on a
	// replica that refuses to serve stale data.
	Loading
	Stale
	SkipMonitor
	SkipSlowlog
	Asking
	Fast
	NoAuth
	NoMandatoryKeys
	NoAsyncLoading
	NoMulti
	// AllowBusy allows the command while a script has run for too long.
	AllowBusy

	// MayReplicate marks a command that is no write, but can add to the log.
	MayReplicate
	// ChangesCache is MayReplicate for the cache of scripts. That is no data, so
	// CLIENT PAUSE WRITE lets it pass, as in Redis.
	ChangesCache
	// AllKeys locks every stripe, for a command that reaches keys it does not name.
	AllKeys
	// Scripting locks the keys' slot in a cluster, and every stripe elsewhere.
	Scripting
	// WholeSlot locks as Scripting does, for a command that finds further keys by a pattern.
	WholeSlot
	// Roaming is for Refine to add. The script then locks every stripe in a cluster too.
	Roaming
	// WhileSubscribed allows the command on a RESP2 connection with subscriptions.
	WhileSubscribed
	// Immediate runs the command during MULTI instead of queueing it.
	Immediate
	// RunsQueue gives the command the locks and flags of the queued transaction.
	RunsQueue
	// Protected puts the command behind enable-debug-command.
	Protected
	// AnySlot runs the command even if this node does not serve its slot.
	AnySlot
	// Replayable lets a master send a command that is no write, such as SELECT.
	Replayable
	// Brief marks a command that takes little time if its arguments and reply are short,
	// though Redis does not call it Fast.
	Brief
	// Roving is for a command that reaches keys it does not name, and takes their stripes one at
	// a time. In a transaction or script it needs them all, as with AllKeys.
	Roving
)

var flagNames = [...]string{
	"write", "readonly", "denyoom", "admin", "pubsub", "noscript", "blocking", "loading", "stale", "skip_monitor",
	"skip_slowlog", "asking", "fast", "no_auth", "no_mandatory_keys", "no_async_loading", "no_multi", "allow_busy",
}

// Has reports whether any of the flags is set.
func (f Flags) Has(flags Flags) bool { return f&flags != 0 }

// Names returns the flags that COMMAND shows.
func (f Flags) Names() []string { return namesOfBits(uint32(f), flagNames[:]) }

func namesOfBits(bits uint32, names []string) []string {
	var set []string
	for i, name := range names {
		if bits&(1<<i) != 0 {
			set = append(set, name)
		}
	}
	return set
}

func (f Flags) categories(declared acl.Category) acl.Category {
	for flag, implied := range map[Flags]acl.Category{
		Write: acl.Write, Admin: acl.Admin | acl.Dangerous, PubSub: acl.PubSub, Fast: acl.Fast, Blocking: acl.Blocking,
	} {
		if f.Has(flag) {
			declared |= implied
		}
	}
	if f.Has(ReadOnly) && declared&acl.Scripting == 0 {
		declared |= acl.Read
	}
	if declared&acl.Fast == 0 {
		declared |= acl.Slow
	}
	return declared
}
