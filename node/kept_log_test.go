package node_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/disk"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/persist/aof"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

func (p *process) logEnd() int {
	end, _ := strconv.Atoi(p.info("master_repl_offset"))
	return end
}

// backlogFrom asks for the log as a replica does.
func (p *process) backlogFrom(offset int) []byte {
	c := p.connect()
	defer c.Close()
	plain := make([]byte, p.logEnd()-offset)
	c.send(fmt.Sprint("PSYNC ", p.info("master_replid"), " ", offset+1))
	input := bufio.NewReader(c.Conn)
	reply, _ := input.ReadString('\n')
	if _, err := io.ReadFull(input, plain); err != nil || !strings.HasPrefix(reply, "+CONTINUE") {
		p.t.Fatal(reply, err)
	}
	return plain
}

// keptLogFrom reads the files of a node that has stopped.
func (p *process) keptLogFrom(offset int, args ...string) ([]byte, error) {
	settings := settingsOf[config.Node](p, args...)
	parts, err := aof.Find(settings)
	if err != nil {
		return nil, err
	}
	loaded, err := aof.Load(parts, aof.Sink{
		Snapshot: func(*bufio.Reader) (log.Point, error) { return log.Point{}, nil }, Skim: true,
		Apply: func(db int, _ []resp.Command) (int, error) { return db, nil },
	})
	if err != nil {
		return nil, err
	}
	writes := log.New(1)
	writes.Reset(loaded.Offset, 0)
	w := aof.New(aof.Config{Settings: settings, FS: disk.OS{}, Log: writes, Logger: slog.New(slog.DiscardHandler), Synced: func() {}, Changed: func() {}})
	if err := w.Start(parts, loaded); err != nil {
		return nil, err
	}
	defer w.Close()
	reader, err := w.ReadLog(log.Offset(offset))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return io.ReadAll(reader)
}

func TestAPromotedReplicaHasKeptItsMastersLog(t *testing.T) {
	t.Parallel()
	if disk.SpareRoom(t.TempDir(), 0) < 1<<20 {
		t.Skip("needs more than 1 GB free on the disk")
	}
	args := []string{"--appendonly", "yes", "--archive-backlog-size", "1gb", "--repl-ping-replica-period", "3600"}
	master, replica := startNode(t, args...), startNode(t, args...)
	replica.follow(master)
	replica.awaitLogOf(master)
	replica.awaitInfo("aof_rewrite_in_progress", "0")
	writeAndRewrite := func(p *process) {
		c := p.connect()
		defer c.Close()
		for _, command := range []string{"SET a 1", "SELECT 3", "SET b 2", "PUBLISH channel message"} {
			c.send(command)
			c.read()
		}
		replica.awaitInfo("master_repl_offset", p.info("master_repl_offset"))
		replica.expect("BGREWRITEAOF", "+Background")
		replica.awaitInfo("aof_rewrite_in_progress", "0")
		c.expect("SET c 3", "+OK")
		replica.awaitInfo("master_repl_offset", p.info("master_repl_offset"))
	}
	start := master.logEnd()
	writeAndRewrite(master)
	replica.mustStop()
	replica.start(append(args, "--replicaof", master.words())...)
	writeAndRewrite(master)
	plain := master.backlogFrom(start)
	replica.expect("REPLICAOF NO ONE", "+OK")
	writeAndRewrite(replica)
	plain = append(plain, replica.backlogFrom(start+len(plain))...)
	if kept, _ := strconv.Atoi(replica.info("aof_kept_size")); kept < len(plain)/2 {
		t.Errorf("INFO shows %d bytes as kept", kept)
	}
	replica.mustStop()

	const published = "*3\r\n$7\r\nPUBLISH\r\n$7\r\nchannel\r\n$7\r\nmessage\r\n"
	want := bytes.ReplaceAll(plain, []byte(published), bytes.Repeat([]byte{'\n'}, len(published)))
	if got, err := replica.keptLogFrom(start, args...); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %q, %v\nwant %q", got, err, want)
	}
}

func TestANodeWithoutAnAppendOnlyFileKeepsItsLogInMemory(t *testing.T) {
	t.Parallel()
	p := startGroup(t, calm, "--memory-ceiling", "1gb").addNode("--archive-backlog-size", "20mb")
	for _, step := range []struct {
		setting   string
		megabytes int
	}{{"archive-backlog-size 20mb", 20}, {"archive-backlog-size 1gb", 48}, {"archive-backlog-size 1mb", 10}, {"archive-backlog-size 1gb appendonly yes", 10}} {
		p.expect("CONFIG SET "+step.setting, "+OK")
		p.expectInfo("repl_backlog_size", fmt.Sprint(step.megabytes<<20))
	}
}
