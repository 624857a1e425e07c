package importer

import (
	"fmt"
	"testing"

	"github.com/holdfast-kv/holdfast/slots"
)

const twoMasters = "aa :7000@17000 myself,master - 0 0 1 connected 0-99 200-16383\n" +
	"bb ::1:7001@17001,host master - 0 0 2 connected 100-199\n" +
	"cc 127.0.0.1:7002@17002 slave aa 0 0 1 connected\n"

func TestMastersAreFoundAtAddressesThatCanBeDialled(t *testing.T) {
	owned, err := parseMasters(twoMasters, "localhost:7000")
	if got, want := fmt.Sprint(owned, err), "map[[::1]:7001:100-199 localhost:7000:0-99,200-16383] <nil>"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func TestASourceWithAnOpenOrMissingSlotIsRefused(t *testing.T) {
	for _, ranges := range []string{"0-16383 [5->-bb]", "0-16382", "0-16384"} {
		if _, err := parseMasters("aa :7000@17000 myself,master - 0 0 1 connected "+ranges, "localhost:7000"); err == nil {
			t.Errorf("took %s", ranges)
		}
	}
}

func FuzzParseMasters(f *testing.F) {
	f.Add(twoMasters)
	f.Fuzz(func(t *testing.T, nodes string) {
		owned, err := parseMasters(nodes, "localhost:7000")
		var all slots.Set
		for _, set := range owned {
			all = all.Union(set)
		}
		if err == nil && all.Len() != slots.Count {
			t.Fatalf("took a cluster with the slots %s", all)
		}
	})
}
