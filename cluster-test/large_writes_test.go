package clustertest

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/str"
)

func TestAValueLargerThanTheOutputLimitCostsAShardNoReplica(t *testing.T) {
	g := harness.Start(t, harness.Options{
		Replicas: 1, DownAfter: 3 * harness.DownAfter, NodeArgs: []string{"--client-output-buffer-limit", "replica 16mb 0 0"},
	})
	master := g.Master(1)
	syncs := master.Info("sync_full") + master.Info("sync_partial_ok")
	// The writes that follow it in the log find the replica far behind.
	pipeline := master.Client().Pipeline()
	pipeline.Set(t.Context(), "large", strings.Repeat("x", 64<<20), 0)
	for i := range 100 {
		pipeline.Set(t.Context(), fmt.Sprint(i), strings.Repeat("x", 4<<10), 0)
	}
	load := startLoad(t, g)
	if _, err := pipeline.Exec(t.Context()); err != nil {
		t.Fatal(err)
	}
	load.finish()
	if after := master.Info("sync_full") + master.Info("sync_partial_ok"); after != syncs {
		t.Errorf("the counts of full and partial syncs went from %s to %s", syncs, after)
	}
}

func TestASnapshotThatNobodyReadsHoldsUpNoWriterAndStaysWhole(t *testing.T) {
	const keys, valueBytes = 1500, 60 << 10
	node := harness.StartStandalone(t, "--save", "", "--rdbcompression", "no")
	writeAll := func(letter string) {
		pipeline, value := node.Client().Pipeline(), strings.Repeat(letter, valueBytes)
		for i := range keys {
			pipeline.Set(t.Context(), fmt.Sprint(i), value, 0)
		}
		if _, err := pipeline.Exec(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	writeAll("a")
	conn, err := net.Dial("tcp", node.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, "REPLCONF capa eof rdb-only 1\r\nSYNC\r\n"); err != nil {
		t.Fatal(err)
	}
	input := bufio.NewReader(conn)
	for line := ""; !strings.HasPrefix(line, "$EOF:"); {
		if line, err = input.ReadString('\n'); err != nil {
			t.Fatal(err)
		}
	}

	// Their old values are far more than a snapshot keeps in memory.
	writeAll("b")
	data := keyspace.New(1, false)
	defer data.Close()
	if _, err := rdb.Load(input, data, rdb.Options{Encoding: new(config.Encoding)}); err != nil {
		t.Fatal(err)
	}
	for i := range keys {
		var v keyspace.Value
		if !data.Find(0, data.Locate(fmt.Append(nil, i)), &v) || string(str.Bytes(&v)) != strings.Repeat("a", valueBytes) {
			t.Fatal("the snapshot lacks the old value of key", i)
		}
	}
}
