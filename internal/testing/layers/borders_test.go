package layers_test

import (
	"slices"
	"strings"
	"testing"
)

// soleImporters keeps a library, or a package of ours, behind one folder.
var soleImporters = map[string]string{
	"unsafe":                          "internal/store/offheap",
	"github.com/hashicorp/memberlist": "gossip",
	"github.com/hashicorp/raft":       "sentinel",
	"github.com/prometheus/":          "internal/process/metrics",
	"internal/protocol/sim":           "internal/protocol/sim",
}

func TestEachGuardedLibraryHasOneImporter(t *testing.T) {
	for name, imports := range list(t, "Imports") {
		for _, imported := range imports {
			for library, owner := range soleImporters {
				if strings.HasPrefix(imported, library) && !within(name, owner) {
					t.Errorf("%s imports %s, which only %s may", name, imported, owner)
				}
			}
		}
	}
}

func TestProtocolsDependOnNoNetworkCode(t *testing.T) {
	for name, dependencies := range list(t, "Deps") {
		if within(name, "internal/protocol") && slices.Contains(dependencies, "net") {
			t.Errorf("%s depends on net", name)
		}
	}
}

func TestHandlersOfDataKnowOnlyData(t *testing.T) {
	const handlers = "internal/engine/command"
	allowed := []string{
		"slots", "internal/base", "internal/store", "internal/types", "internal/engine/dispatch", "internal/engine/parse",
		"internal/network/acl",     // categories of commands
		"internal/network/pubsub",  // kinds of channel
		"internal/persist/rdb",     // DUMP and RESTORE
		"internal/persist/rebuild", // a stored value as its effect
		"internal/lua/script",      // EVAL and FCALL
	}
	packages := list(t, "Imports")
	if len(packages[handlers]) == 0 {
		t.Fatal("there is no package ", handlers)
	}
	for _, imported := range packages[handlers] {
		_, ours := packages[imported]
		if imported == "net" || imported == "os" || ours && !slices.ContainsFunc(allowed, func(folder string) bool { return within(imported, folder) }) {
			t.Errorf("%s imports %s: a command that needs that belongs in package admin", handlers, imported)
		}
	}
}
