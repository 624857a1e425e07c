// Package psync is the follower's side of Redis's replication protocol, for whatever takes
// a master's snapshot and log: a replica, or an import. It opens no connection, logs in
// nowhere and sets no deadline, as each caller has its own rules for those.
package psync

import (
	"bufio"
	"io"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

const (
	// claimedVersion is the value of REPLCONF version. Valkey sends the deadlines of hash
	// fields only to a replica that claims its version 9.
	claimedVersion = "9.0.0"

	// BySlot is the capability of a follower that divides the log by slot. A Holdfast master then logs
	// no command that fills a key from those of other slots.
	BySlot = "holdfast-by-slot"

	// Unsynced is, for Acknowledge, how much of the log is on disk where no file keeps it.
	Unsynced log.Offset = -1
)

// A Follower speaks to one master over one connection, in this order:
//
//  1. Sync, or ReadStart if the request went another way.
//  2. For a full sync, ReadLine for the snapshot's header, and then Snapshot.
//  3. Log, with Acknowledge now and then.
//
// One goroutine may read while another calls Acknowledge.
type Follower struct {
	in  *bufio.Reader
	out io.Writer
	ack resp.Writer
}

// NewFollower takes the two directions of a connection.
func NewFollower(in *bufio.Reader, out io.Writer) *Follower { return &Follower{in: in, out: out} }

// A Request says who follows, and from where. Without an ID, it asks for a full sync.
type Request struct {
	// Host and Port are where the follower listens, if it does.
	Host string
	Port int
	// Capabilities holds the values of REPLCONF capa.
	Capabilities []string
	// ID names the log that the follower has, if any. Offset is that of the next byte, from 1.
	ID     string
	Offset int64
	// Failover asks the other side, which is still the follower's replica, to become its master.
	Failover bool
}

// OwnCapability tells a master that the follower is Holdfast, as does any that begins with it.
const OwnCapability = "holdfast"

// Capabilities returns those that a Follower has by itself.
func Capabilities() []string { return []string{"eof", "psync2", OwnCapability} }

// A Start is a master's answer to PSYNC. If it is neither Full nor Partial, it is a refusal.
type Start struct {
	// Reply is the line as it came.
	Reply string
	// Full says that a snapshot comes, and then the log from Offset. Partial says that the
	// log goes on from where the follower asked.
	Full, Partial bool
	// ID names the log. It is empty if a Partial start keeps the name.
	ID     string
	Offset log.Offset
}

// Sync introduces the follower to any server that Redis could follow, and asks for its log.
func (f *Follower) Sync(request Request) (Start, error) {
	// A master may lack any of these options, so its refusals do not matter.
	for _, option := range request.options() {
		if _, err := f.Call(append([]string{"REPLCONF"}, option...)...); err != nil {
			return Start{}, err
		}
	}
	ask := []string{"PSYNC", "?", "-1"}
	if request.ID != "" {
		ask = []string{"PSYNC", request.ID, strconv.FormatInt(request.Offset, 10)}
	}
	if request.Failover {
		ask = append(ask, "FAILOVER")
	}
	reply, err := f.Call(ask...)
	return parseStart(reply), err
}

func (r Request) options() (options [][]string) {
	if r.Port != 0 {
		options = append(options, []string{"listening-port", strconv.Itoa(r.Port)})
	}
	options = append(options, []string{"version", claimedVersion})
	if r.Host != "" {
		options = append(options, []string{"ip-address", r.Host})
	}
	var capabilities []string
	for _, capability := range r.Capabilities {
		capabilities = append(capabilities, "capa", capability)
	}
	return append(options, capabilities)
}

// ReadStart reads the answer to a request that the caller has made by other means.
func (f *Follower) ReadStart() (Start, error) {
	reply, err := f.ReadLine()
	return parseStart(reply), err
}

func parseStart(reply string) Start {
	start := Start{Reply: reply}
	switch words := strings.Fields(reply); {
	case len(words) > 0 && words[0] == "+CONTINUE":
		if start.Partial = true; len(words) == 2 {
			start.ID = words[1]
		}
	case len(words) == 3 && words[0] == "+FULLRESYNC" && len(words[1]) == topology.IDLength:
		if offset, err := strconv.ParseInt(words[2], 10, 64); err == nil && offset >= 0 {
			start.Full, start.ID, start.Offset = true, words[1], log.Offset(offset)
		}
	}
	return start
}

// Call sends a command whose reply is one line, and returns that line, even if it is an error.
func (f *Follower) Call(words ...string) (string, error) {
	var command resp.Writer
	command.BulkStrings(words...)
	if _, err := f.out.Write(command.Buffer); err != nil {
		return "", err
	}
	return f.ReadLine()
}

// ReadLine returns the master's next line. It skips the blank ones of a master that is not ready yet.
func (f *Follower) ReadLine() (string, error) {
	for {
		line, err := f.in.ReadSlice('\n')
		if err != nil {
			return "", err
		}
		if text := strings.TrimSpace(string(line)); text != "" {
			return text, nil
		}
	}
}

// Log returns what the master sends from here on. Package logstream splits that into commands.
func (f *Follower) Log() *bufio.Reader { return f.in }

// Acknowledge tells the master how much of its log has been applied, and how much is on
// disk. It does not allocate. Calls must not overlap.
func (f *Follower) Acknowledge(applied, synced log.Offset) error {
	w := &f.ack
	w.Buffer = w.Buffer[:0]
	if synced < 0 {
		w.Array(3)
	} else {
		w.Array(5)
	}
	w.BulkString("REPLCONF")
	w.BulkString("ACK")
	w.BulkInt(int64(applied))
	if synced >= 0 {
		w.BulkString("FACK")
		w.BulkInt(int64(synced))
	}
	_, err := f.out.Write(w.Buffer)
	return err
}
