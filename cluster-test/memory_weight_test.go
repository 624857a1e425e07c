package clustertest

import (
	"encoding/binary"
	"fmt"
	"hash/crc64"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// A small node has a maxmemory of 57 MB, and a room of 60.
var smallNode = []string{"--memory-ceiling", "128mb", "--save", ""}

func TestAScriptThatFitsRunsWhole(t *testing.T) {
	t.Parallel()
	node := harness.StartStandalone(t, "--memory-ceiling", "256mb")
	conn := nodetest.Dial(t, node.Addr())
	// This is more than all clients' buffers may take, and than the log that may wait for the disk.
	conn.Expect(`EVAL "for i = 1, 720 do redis.call('set', i, string.rep('v', 2^16)) end return 1" 0`, ":1")
	conn.Expect("SET after 1", "+OK")
	node.Kill()
	node.Start()
	harness.Eventually(t, "the node has loaded", func() bool { return node.Info("loading") == "0" })
	requireKeys(t, node, 721)
}

func TestATransactionIsRefusedWholeOrRunsWhole(t *testing.T) {
	t.Parallel()
	conn := nodetest.Dial(t, harness.StartStandalone(t, smallNode...).Addr())
	exec := func(want string, commands ...string) {
		t.Helper()
		conn.Expect("MULTI", "+OK")
		for _, command := range commands {
			conn.Expect(command, "+QUEUED")
		}
		conn.Expect("EXEC", want)
	}
	conn.Expect(fmt.Sprint("SETRANGE sparse ", 24*megabyte, " x"), ":...")
	exec("-EXECABORT ...OOM...", "SET first 1", "BITOP NOT a sparse", "COPY a b", "COPY b c")
	conn.Expect("DBSIZE", ":1")
	exec("[:..., :1, :1, :1, :2]", "BITOP NOT a sparse", "COPY a b", "DEL b", "COPY a c", "DEL a c")

	// It passes maxmemory and the room on its way.
	exec("[:1, +OK, +OK]", `EVAL "for i = 1, 1000 do redis.call('set', i, string.rep('v', 2^16)) end return 1" 0`,
		"SET next 1", `EVAL "return redis.call('set', 'last', 1)" 0`)
	conn.Expect("SET more 1", "-OOM ...")
}

func TestAResultThatWouldNotFitIsRefusedBeforehand(t *testing.T) {
	t.Parallel()
	conn := nodetest.Dial(t, harness.StartStandalone(t, smallNode...).Addr())
	for add, commands := range map[string]struct{ large, small []string }{
		"'sadd', 'k'": {
			[]string{"SUNIONSTORE to k", "SINTERSTORE to k k", "SDIFFSTORE to k none", "ZUNIONSTORE to 1 k", "COPY k to"},
			[]string{"SINTERSTORE to k none", "SDIFFSTORE to none k"},
		},
		"'geoadd', 'k', 1, 1": {
			[]string{"ZINTERSTORE to 1 k", "ZDIFFSTORE to 1 k", "ZRANGESTORE to k 0 -1", "SORT k ALPHA STORE to",
				"GEOSEARCHSTORE to k FROMLONLAT 1 1 BYRADIUS 1 km", "GEORADIUS k 1 1 1 km STORE to"},
			[]string{"ZRANGESTORE to k 0 9", "SORT k BY nosort LIMIT 0 9 STORE to", "GEORADIUS k 1 1 1 km COUNT 9 STORE to"},
		},
	} {
		conn.Expect("FLUSHALL SYNC", "+OK")
		conn.Expect(`EVAL "for i = 1, 9000 do redis.call(`+add+`, i .. string.rep('m', 4000)) end return 1" 0`, ":1")
		for _, command := range commands.large {
			conn.Expect(command, "-OOM ...")
		}
		conn.Expect("EXISTS to", ":0")
		for _, command := range commands.small {
			conn.Expect(command, ":...")
		}
	}
}

func TestTheLoggedCopyOfASortCountsToo(t *testing.T) {
	t.Parallel()
	conn := nodetest.Dial(t, harness.StartStandalone(t, "--memory-ceiling", "128mb", "--appendonly", "yes").Addr())
	conn.Expect(`EVAL "for i = 1, 3500 do redis.call('rpush', 'k', i .. string.rep('m', 4000)) end return 1" 0`, ":1")
	conn.Expect("SORT k BY weight* ALPHA STORE to", "-OOM ...")
	conn.Expect("SORT k ALPHA STORE to", ":3500")
}

func TestASmallCommandWithAHugeResultDoesNotEndTheNode(t *testing.T) {
	t.Parallel()
	conn := nodetest.Dial(t, harness.StartStandaloneUnder(t, tightLimit, "--save", "").Addr())
	var items, fields strings.Builder
	for i := range 10_000 {
		fmt.Fprint(&items, " ", i)
		fmt.Fprint(&fields, " SET u8 #", (i+1)*blockBytes-1, " 1")
	}
	conn.Expect("RPUSH list"+strings.Repeat(" 1", 400), ":400")
	conn.Expect("SETRANGE value1 1000000 x", ":1000001")
	conn.Expect("BF.RESERVE filter 0.01 300000000", "+OK")
	for _, command := range []string{"BF.MADD filter" + items.String(), "BF.INSERT to CAPACITY 300000000 ITEMS" + items.String(), "BITFIELD to" + fields.String()} {
		conn.SendWords(strings.Fields(command))
		conn.Expect("", "-OOM ...")
	}
	conn.SendWords([]string{"RESTORE", "to", "0", compressedPayload(300 * megabyte)})
	conn.Expect("", "-OOM ...")
	conn.Expect("SORT list GET value* STORE to", "-OOM ...")
	conn.Expect("BF.MADD filter a b", "[:1, :1]")
	conn.Expect("EXISTS to", ":0")
}

// compressedPayload is the DUMP of a string that repeats one byte about so many times.
func compressedPayload(size int) string {
	const longestRun = 264
	runs := size / longestRun
	lzf := "\x00x" + strings.Repeat("\xe0\xff\x00", runs)
	payload := binary.BigEndian.AppendUint32([]byte("\x00\xc3\x80"), uint32(len(lzf)))
	payload = binary.BigEndian.AppendUint32(append(payload, 0x80), uint32(1+runs*longestRun))
	payload = append(payload, lzf+"\x09\x00"...)
	// Redis's CRC starts at zero, and is not inverted at the end.
	return string(binary.LittleEndian.AppendUint64(payload, ^crc64.Update(^uint64(0), crc64.MakeTable(0x95ac9329ac4bc9b5), payload)))
}

// How much garbage a script starts on depends on the collector's timing. Without a collector it is the most.
func TestAScriptThatKeepsEverythingStopsWhateverGarbageItStartsOn(t *testing.T) {
	t.Setenv("GOGC", "off")
	t.Setenv("GOMEMLIMIT", "off")
	conn := nodetest.Dial(t, harness.StartStandaloneUnder(t, tightLimit, "--save", "").Addr())
	for range 20 {
		conn.Expect(`EVAL "for i = 1, 240 do local v = string.rep('v', 2^16) .. i end return 1" 0`, ":1")
	}
	for _, write := range []string{"", "redis.call('set', 'k', 1)"} {
		conn.Expect(`EVAL "`+write+` local t = {} for i = 1, 2^14 do t[i] = string.rep('v', 2^16) .. i end" 0`, "-ERR ...not enough memory...")
		conn.Expect(`EVAL "`+write+` local t = {} for i = 1, 2^25 do t[i] = true end" 0`, "-ERR ...not enough memory...")
	}
	conn.Expect("SET k 2", "+OK")
}

func TestAScriptThatWritesWithoutEndLeavesRoomToLogIt(t *testing.T) {
	t.Parallel()
	client := harness.StartStandaloneUnder(t, tightLimit).Client()
	requireNoMemory(t, "an endless script", client.Eval(t.Context(), "for i = 1, 2^30 do redis.call('set', i, i) end", nil).Err())
	mustRun(t, client, "DEL 1")
}

func TestCodeIsRefusedOnlyWhenItsMemoryRunsOut(t *testing.T) {
	t.Parallel()
	client, ctx := harness.StartStandalone(t, "--memory-ceiling", "256mb", "--save", "").Client(), t.Context()
	if got, err := client.Eval(ctx, "return #'"+strings.Repeat("x", 3<<20)+"'", nil).Int(); got != 3<<20 {
		t.Errorf("a long literal gives %d, %v", got, err)
	}
	requireNoMemory(t, "dense code", client.Eval(ctx, "f"+strings.Repeat("{}", 3<<20), nil).Err())
	var err error
	for i := 0; err == nil && i < 16; i++ {
		err = client.FunctionLoad(ctx, fmt.Sprintf("#!lua name=l%d\nlocal s = ('x'):rep(2e7) redis.register_function('f%[1]d', function() return #s end)", i)).Err()
	}
	if err == nil {
		t.Error("libraries keep more than the ceiling")
	}
	mustRun(t, client, "PING")
}
