package acl

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestAFaultyDeclarationShowsNoPassword(t *testing.T) {
	for _, rule := range []string{"<hunter", "#hunter", "!hunter", "(>hunter)", "(~k >hunter)"} {
		err := NewUsers(nil, func() bool { return false }).Load(Sources{Lines: [][]string{{"app", rule}}})
		if err == nil || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s: %v", rule, err)
		}
	}
}

// Its line would declare a user named after its first rule.
func TestTheUserWithoutANameIsNotSaved(t *testing.T) {
	users := NewUsers(nil, func() bool { return false })
	if err := users.Set("", "off"); err != nil {
		t.Fatal(err)
	}
	if users.Save(filepath.Join(t.TempDir(), "users.acl")) == nil {
		t.Error("it was saved")
	}
}
