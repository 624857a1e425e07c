package rdb_test

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/types/codec/rdbio"
)

// rewrite loads a file and saves it again for a peer.
func rewrite(t *testing.T, file []byte, peer string) ([]byte, error) {
	data := keyspace.New(16, false)
	defer data.Close()
	options := rdb.Options{Encoding: &config.Default[config.Node]().Encoding, Now: time.Now().UnixMilli()}
	loaded, err := rdb.Load(bufio.NewReader(bytes.NewReader(file)), data, options)
	if err != nil {
		return nil, err
	}
	snapshot, err := data.Snapshot(t.Context(), func() {})
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	var saved bytes.Buffer
	err = rdb.Save(&saved, snapshot, rdb.Extras{Functions: loaded.Functions, ForValkey: peer == nodetest.Valkey})
	return saved.Bytes(), err
}

// contentsIn starts a peer from a file, and returns its digest and its functions.
func contentsIn(t *testing.T, peer string, file []byte) string {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "dump.rdb"), file, 0o600); err != nil {
		t.Fatal(err)
	}
	conn := nodetest.Dial(t, nodetest.StartPeer(t, peer, "--dir", dir))
	conn.Await("PING", "+PONG")
	return conn.Do("DEBUG DIGEST") + conn.Do("FUNCTION LIST WITHCODE")
}

func checkRewrite(t *testing.T, peer string, file []byte) {
	saved, err := rewrite(t, file, peer)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := contentsIn(t, peer, saved), contentsIn(t, peer, file); got != want {
		t.Errorf("after a pass through Holdfast, %s finds %s, and before it %s", peer, got, want)
	}
}

func TestSampleFilesOfEveryVersionKeepTheirContents(t *testing.T) {
	const variable = "HOLDFAST_RDB_SAMPLES"
	if os.Getenv(variable) == "" {
		t.Skipf("set %s to a directory of RDB files", variable)
	}
	paths, _ := filepath.Glob(filepath.Join(os.Getenv(variable), "*.rdb"))
	if len(paths) == 0 {
		t.Fatalf("%s names no directory with RDB files", variable)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			file, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			peer := nodetest.Valkey
			if header := string(file[:9]); header >= "REDIS0012" && !strings.HasPrefix(header, "VALKEY") {
				peer = nodetest.Redis
			}
			if !strings.Contains(filepath.Base(path), "module") {
				checkRewrite(t, peer, file)
			} else if _, err := rewrite(t, file, peer); err == nil || !strings.Contains(err.Error(), "module type") {
				t.Errorf("a module's data gave: %v", err)
			}
		})
	}
}

func TestWhatThePeersSaveKeepsItsContents(t *testing.T) {
	for _, peer := range []string{nodetest.Valkey, nodetest.Redis} {
		t.Run(peer, func(t *testing.T) {
			dir := t.TempDir()
			conn := nodetest.Dial(t, nodetest.StartPeer(t, peer, "--dir", dir))
			conn.Expect(`FUNCTION LOAD "#!lua name=lib\nredis.register_function('f', function() end)"`, `"lib"`)
			for db, size := range []int{3, 700} {
				conn.Do(fmt.Sprint("SELECT ", db))
				fillWithEveryType(t, conn, size)
			}
			conn.Expect("SAVE", "+OK")
			file, err := os.ReadFile(filepath.Join(dir, "dump.rdb"))
			if err != nil {
				t.Fatal(err)
			}
			checkRewrite(t, peer, file)
		})
	}
}

func TestAPayloadWithAModulesMetadataRestoresAsInRedis(t *testing.T) {
	for _, address := range []string{nodetest.StartPeer(t, nodetest.Redis), nodetest.Start(t).Addr} {
		conn := nodetest.Dial(t, address)
		for flags, want := range []string{"-ERR Bad data format", "+OK"} {
			conn.SendWords([]string{"RESTORE", "k", "0", string(rdbio.AppendFooter([]byte(rdb.Attached(byte(flags))+"\x00\x01v"), 0, 14))})
			conn.Expect("", want)
		}
		conn.Expect("GET k", `"v"`)
	}
}

func fillWithEveryType(t *testing.T, conn *nodetest.Conn, size int) {
	commands := []string{
		"SET string:# #", "APPEND long compressible", "SET timed:# text EX 100000", "RPUSH list # text#",
		"SADD integers #", "SADD set m#", "ZADD zset #.1 m#", "HSET hash f# #", "PFADD counter #",
		"HSETEX expiring EX 100000 FIELDS 1 f# v", "HSET expiring lasting# v",
		"XADD stream 1-# f#  v", "XREADGROUP GROUP group reader STREAMS stream >",
	}
	conn.Expect("XGROUP CREATE stream group 0 MKSTREAM", "+OK")
	for i := range size {
		for _, command := range commands {
			if reply := conn.Do(strings.ReplaceAll(command, "#", fmt.Sprint(i))); reply[0] == '-' {
				t.Fatal(command, ": ", reply)
			}
		}
	}
}
