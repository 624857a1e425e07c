package archive

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// A Seq numbers an archive's entries, from 1.
type Seq int64

const (
	logFolder      = "log"
	catalogFolder  = "catalog"
	snapshotFolder = "snapshots"
	sharedFolder   = "shared"

	seqDigits = 12
	// entriesPerFolder keeps a directory quick to list.
	entriesPerFolder = 1000
)

func entryName(seq Seq) string {
	return fmt.Sprintf("%s/%09d/%0*d", logFolder, seq/entriesPerFolder, seqDigits, seq)
}

func catalogName(seq Seq) string { return fmt.Sprintf("%s/%0*d", catalogFolder, seqDigits, seq) }

// newName returns one that no other writer gives. It tells after which entry it was made.
func newName(folder string, after Seq) string {
	return fmt.Sprintf("%s/%0*d-%s", folder, seqDigits, after, topology.NewID[string]()[:12])
}

func chunkName(snapshot string, number int) string { return fmt.Sprintf("%s/%06d", snapshot, number) }

// seqOf undoes entryName and catalogName.
func seqOf(name string) (Seq, bool) {
	seq, err := strconv.ParseInt(path.Base(name), 10, 64)
	return Seq(seq), err == nil && seq > 0 && (name == entryName(Seq(seq)) || name == catalogName(Seq(seq)))
}

// ownerOf returns the newName in an object's name, and its entry.
func ownerOf(name string) (owner string, after Seq, ok bool) {
	parts := strings.SplitN(name, "/", 3)
	if len(parts) < 2 {
		return "", 0, false
	}
	digits, _, named := strings.Cut(parts[1], "-")
	seq, err := strconv.ParseInt(digits, 10, 64)
	return parts[0] + "/" + parts[1], Seq(seq), named && err == nil && len(digits) == seqDigits
}
