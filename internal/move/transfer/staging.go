package transfer

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/persist/rebuild"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// A value that is too large for one command must not show in a live group until it is whole. So it
// is staged: built under another name of the same slot, and then renamed.
//
// The staged key gets a deadline with its first piece. That clears it away if the restore dies. It
// also proves at the end that no piece is missing: after an eviction or a flush, the next piece
// makes a key without one.

const (
	// maxWholeBytes is the largest value that a live group gets in one command.
	maxWholeBytes = 512 << 10
	stagedPrefix  = "holdfast-restoring:"
	stagedLife    = time.Hour
)

var errStagedLost = errors.New("a large value was evicted, flushed or deleted while it was being built")

// stagedName differs for each try, since a master may still be applying what an earlier one sent.
func stagedName(run string, try int, key []byte) []byte {
	sum := sha256.Sum256(append([]byte(run), key...))
	name := fmt.Appendf(nil, "%s%x:%d:{", stagedPrefix, sum[:12], try)
	slot, bare := slots.Of(key), len(name)
	for tag := int64(0); ; tag++ {
		if name = strconv.AppendInt(name[:bare], tag, 36); slots.Of(name[bare:]) == slot {
			return append(name, '}')
		}
	}
}

// stage emits the commands that replace a key at one stroke, by a value that comes in pieces.
func stage(emit func([]byte) error, run string, try int, key rdb.Key) error {
	var w resp.Writer
	flush := func() error {
		defer func() { w.Buffer = w.Buffer[:0] }()
		return emit(w.Buffer)
	}
	for earlier := range try {
		w.BulkStrings("UNLINK", string(stagedName(run, earlier, key.Name)))
	}
	name, commands := string(stagedName(run, try, key.Name)), 0
	encoder := rebuild.Encoder{Emit: func(command []byte) error {
		// The first command is a DEL, and the second makes the key.
		if commands++; commands != 2 {
			return emit(command)
		}
		w.BulkStrings("MULTI")
		w.Raw(command)
		w.BulkStrings("PEXPIRE", name, fmt.Sprint(stagedLife.Milliseconds()))
		w.BulkStrings("EXEC")
		return flush()
	}}
	if err := encoder.Encode([]byte(name), 0, key.Value); err != nil {
		return err
	}
	w.BulkStrings(loadCheck, name)
	w.BulkStrings("MULTI")
	if key.Deadline == 0 {
		w.BulkStrings("PERSIST", name)
	} else {
		w.BulkStrings("PEXPIREAT", name, fmt.Sprint(key.Deadline))
	}
	w.BulkStrings("RENAME", name, string(key.Name))
	w.BulkStrings("EXEC")
	return flush()
}

// checkStaged comes after the last piece. If the key goes after this, the RENAME fails.
func checkStaged(data *keyspace.Keyspace, db int, name []byte) error {
	key := data.Locate(name)
	stripe := keyspace.StripeOf(key.Slot())
	data.Lock(stripe)
	defer data.Unlock(stripe)
	if v := new(keyspace.Value); !data.Find(db, key, v) || v.Deadline() == 0 {
		return errStagedLost
	}
	return nil
}
