package transfer

import (
	"bufio"
	"bytes"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/slots"
)

//test:sequential
func TestTheEstimateOfMemoryIsCloseAndNotTooLow(t *testing.T) {
	for _, writes := range []string{
		"for i = 1, 30000 do redis.call('set', i, i) end",
		"for i = 1, 20000 do redis.call('set', 'session:' .. i, string.rep('v', i % 300), 'ex', 9999) end",
		"for i = 1, 40000 do redis.call('hset', 'h' .. i % 2000, 'field' .. i, i) end",
		"for i = 1, 30000 do redis.call('zadd', 'z', i, 'm' .. i) redis.call('rpush', 'l', i) redis.call('sadd', 's', 'm' .. i) end",
	} {
		node := nodetest.Start(t)
		conn := node.Dial()
		conn.SendWords([]string{"EVAL", writes + " return 1", "0"})
		conn.Expect("", ":1")
		var file bytes.Buffer
		snapshot, err := node.Engine.Data.Snapshot(t.Context(), func() {})
		if err != nil {
			t.Fatal(err)
		}
		err = rdb.Save(&file, snapshot, rdb.Extras{})
		if snapshot.Close(); err != nil {
			t.Fatal(err)
		}
		var estimate int64
		_, err = EachKey(bufio.NewReader(&file), allSlots(), 0, func(key rdb.Key, _ slots.Slot) error {
			estimate += key.Bytes()
			return nil
		})
		if used := node.Engine.Data.Heap().Usage().UsedBytes; err != nil || estimate+estimate/32 < used || estimate > used+used/4 {
			t.Errorf("%s\ntakes %d bytes, and the estimate is %d: %v", writes, used, estimate, err)
		}
	}
}
