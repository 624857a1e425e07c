package acl

import (
	"fmt"
	"slices"
)

// Sources are the settings that declare a process's users.
type Sources struct {
	// Lines holds the words of each "user" line, the name first.
	Lines [][]string
	File  string
	// Password is requirepass. It holds unless the default user is declared.
	Password string
}

// Load makes the users of the sources the only ones, or changes nothing.
func (u *Users) Load(from Sources) (err error) {
	var declared []Declaration
	for _, words := range from.Lines {
		declared = append(declared, Declaration{Where: "the setting \"user\"", Words: words})
	}
	switch {
	case from.File != "" && len(declared) > 0:
		return fmt.Errorf("users are declared both in the settings and in aclfile: move them all to %s", from.File)
	case from.File != "":
		if declared, err = ReadFile(from.File); err != nil {
			return err
		}
	}
	if from.Password != "" && !slices.ContainsFunc(declared, func(d Declaration) bool { return d.Words[0] == DefaultUser }) {
		declared = append(declared, Declaration{Words: []string{DefaultUser, "on", ">" + from.Password, "~*", "&*", "+@all"}})
	}
	return u.Replace(declared)
}

// Ignores reports whether requirepass is set, and is not what lets the default user in.
func (u *Users) Ignores(password string) bool {
	return password != "" && (u.Open() || !u.Default().Rules().Admits([]byte(password)))
}

// PasswordIgnored is the warning for that.
const PasswordIgnored = "requirepass has no effect, because the default user is declared otherwise: " +
	"remove the line \"user default\", which CONFIG REWRITE or ACL SAVE may have written"
