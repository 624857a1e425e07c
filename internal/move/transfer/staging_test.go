package transfer

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"net"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/slots"
)

func TestAStagedValueThatLacksAPieceNeverReplacesItsKey(t *testing.T) {
	server := nodetest.Start(t)
	client := server.Dial()
	client.SendWords([]string{"EVAL", "for i = 1, 5000 do redis.call('rpush', 'list', 'element ' .. i) end return 1", "0"})
	client.Expect("", ":1")
	snapshot, err := server.Engine.Data.Snapshot(t.Context(), func() {})
	if err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	err = rdb.Save(&file, snapshot, rdb.Extras{})
	if snapshot.Close(); err != nil {
		t.Fatal(err)
	}
	var commands [][]byte
	if _, err := EachKey(bufio.NewReader(&file), allSlots(), 0, func(key rdb.Key, _ slots.Slot) error {
		return stage(func(command []byte) error { commands = append(commands, bytes.Clone(command)); return nil }, "run", 0, key)
	}); err != nil {
		t.Fatal(err)
	}
	load := func(commands ...[]byte) error {
		ours, theirs := net.Pipe()
		defer theirs.Close()
		go func() {
			defer ours.Close()
			_, _ = ours.Write(bytes.Join(commands, nil))
		}()
		return Node{Engine: server.Engine, AwaitInSync: func(context.Context, log.Offset) error { return nil }}.loadLive(t.Context(), theirs)
	}
	client.Expect("SET list mine", "+OK")

	_ = load(commands[:4]...)
	client.Expect("DBSIZE", ":1")
	eviction := commandOf([]byte("DEL"), stagedName("run", 0, []byte("list"))).Raw
	if err := load(bytes.Join(commands[:4], nil), eviction, bytes.Join(commands[4:], nil)); !errors.Is(err, errStagedLost) {
		t.Fatal("the load ended with ", err)
	}
	client.Expect("GET list", `"mine"`)
	client.Expect("DBSIZE", ":1")
	_ = load(commands...)
	client.Expect("LLEN list", ":5000")
	client.Expect("TTL list", ":-1")
}
