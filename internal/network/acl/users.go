package acl

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// DefaultUser is the user as whom every connection starts.
const DefaultUser = "default"

var defaultRules = []string{"on", "nopass", "~*", "&*", "+@all"}

// A User is a name whose rules can be replaced while connections use them.
type User struct {
	Name    string
	rules   atomic.Pointer[Rules]
	deleted atomic.Bool
}

// Rules returns the user's present rules.
func (u *User) Rules() *Rules { return u.rules.Load() }

// Deleted reports whether the user is gone, and with it all its permissions.
func (u *User) Deleted() bool { return u.deleted.Load() }

// Users holds the users of one node.
type Users struct {
	catalog     []Command
	allChannels func() bool
	defaultUser *User

	mu     sync.Mutex // guards byName, and orders changes of rules; a leaf
	byName map[string]*User
}

// NewUsers starts with the default user, who may do anything without a password.
// allChannels tells whether new users and selectors get all channels.
func NewUsers(catalog []Command, allChannels func() bool) *Users {
	u := &Users{catalog: catalog, allChannels: allChannels, byName: map[string]*User{}}
	if err := u.Replace(nil); err != nil {
		panic("acl: " + err.Error())
	}
	u.defaultUser = u.byName[DefaultUser]
	return u
}

func (u *Users) dialect() dialect { return dialect{u.catalog, u.allChannels()} }

// Default returns the default user.
func (u *Users) Default() *User { return u.defaultUser }

// DefaultHasPassword reports whether the default user needs a password.
func (u *Users) DefaultHasPassword() bool { return !u.defaultUser.Rules().NoPassword }

// Open reports whether a connection may run commands without logging in.
func (u *Users) Open() bool {
	rules := u.defaultUser.Rules()
	return rules.Enabled && rules.NoPassword
}

// Guarded is the opposite of Open, and lifts protected mode.
func (u *Users) Guarded() bool { return !u.Open() }

// Get returns the user with a name, or nil.
func (u *Users) Get(name string) *User {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.byName[name]
}

// Certified returns the first enabled user among the names in a client's certificate, or nil.
func (u *Users) Certified(names []string) *User {
	for _, name := range names {
		if user := u.Get(name); user != nil && user.Rules().Enabled {
			return user
		}
	}
	return nil
}

// All returns the users, by name.
func (u *Users) All() []*User {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.SortedFunc(maps.Values(u.byName), func(a, b *User) int { return strings.Compare(a.Name, b.Name) })
}

var errUserName = errors.New("Usernames can't contain spaces or null characters")

// Set applies all the rules to a user, new or not, or else none.
func (u *Users) Set(name string, words ...string) error {
	if hasSpace(name) {
		return errUserName
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	d := u.dialect()
	old := d.blank()
	if user := u.byName[name]; user != nil {
		old = user.Rules()
	}
	rules, err := d.amend(old, words)
	if err == nil {
		u.store(name, rules)
	}
	return err
}

// Amend returns the rules that Set would give a user who has the rules base, and
// changes nothing. Both are as Rules.String writes them; an empty base is a new user.
func (u *Users) Amend(name, base string, words []string) (string, error) {
	if hasSpace(name) {
		return "", errUserName
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	d := u.dialect()
	if base != "" {
		words = append(strings.Split(base, " "), words...)
	}
	rules, err := d.amend(d.blank(), words)
	if err != nil {
		return "", err
	}
	return rules.String(), nil
}

func (u *Users) store(name string, rules *Rules) {
	if u.byName[name] == nil {
		u.byName[name] = &User{Name: name}
	}
	u.byName[name].rules.Store(rules)
}

// Nobody returns a user who may do nothing, and whom Get does not find.
func (u *Users) Nobody(name string) *User {
	apart := NewUsers(u.catalog, u.allChannels)
	_ = apart.Set(name, "reset") // That rule is valid.
	return apart.Get(name)
}

// Delete removes a user other than the default one, and reports whether there was one.
func (u *Users) Delete(name string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.remove(name)
}

func (u *Users) remove(name string) bool {
	user := u.byName[name]
	if user == nil || name == DefaultUser {
		return false
	}
	d := dialect{catalog: u.catalog}
	nothing, _ := d.amend(d.blank(), nil) // No rule, no error.
	user.rules.Store(nothing)
	user.deleted.Store(true)
	delete(u.byName, name)
	return true
}

// A Declaration is a user as a file states it.
type Declaration struct {
	// Where names the file and line, for errors.
	Where string
	// Words holds the name, and then the rules.
	Words []string
}

// Replace makes the declared users the only ones, or changes nothing. The default
// user, unless declared, is as it is in a new node.
func (u *Users) Replace(declarations []Declaration) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	d, declared := u.dialect(), map[string]*Rules{}
	for _, declaration := range declarations {
		name := declaration.Words[0]
		rules, err := d.amend(d.blank(), declaration.Words[1:])
		if ruleErr, ok := errors.AsType[*RuleError](err); ok {
			err = fmt.Errorf("rule %q of user %q: %w", withoutPassword(ruleErr.Rule), name, ruleErr.Cause)
		} else if declared[name] != nil {
			err = fmt.Errorf("Duplicate user '%s' found", name)
		} else if hasSpace(name) {
			err = errUserName
		}
		if err != nil {
			return fmt.Errorf("%s: %w", declaration.Where, err)
		}
		declared[name] = rules
	}
	if declared[DefaultUser] == nil {
		declared[DefaultUser], _ = d.amend(d.blank(), defaultRules) // These are valid.
	}
	for name := range u.byName {
		if declared[name] == nil {
			u.remove(name)
		}
	}
	for name, rules := range declared {
		u.store(name, rules)
	}
	return nil
}

func withoutPassword(rule string) string {
	words := strings.Split(rule, " ")
	for i, word := range words {
		if text := strings.TrimLeft(word, "("); text != "" && strings.IndexByte("><#!", text[0]) >= 0 {
			return strings.Join(append(words[:i], word[:len(word)-len(text)+1]), " ") + "…"
		}
	}
	return rule
}
