// Package merge makes one reply of those that all shards give to a command, so that a proxy's
// clients see one server. It knows nothing of links or sessions.
package merge

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
)

// A Func writes the one reply. replies has each shard's, in the order of the shards and in
// w's version of RESP. There are at least two, and they are empty under CLIENT REPLY OFF.
type Func func(w *resp.Writer, args [][]byte, replies [][]byte)

// Of returns how the replies of all shards to a command become one, or nil if one shard answers it.
func Of(spec *dispatch.Spec) Func { return byName[spec.FullName()] }

// byName never changes. Users and functions are not in it, since one master changes those for its whole group.
var byName = map[string]Func{
	"dbsize": all(sum), "keys": unlessFailed(joinArrays), "randomkey": all(anyKey),
	"flushall": first, "flushdb": first, "swapdb": first,

	"script|load": first, "script|flush": first, "script|exists": all(least),
	"script|kill": anySuccess, "function|kill": anySuccess, "function|stats": all(functionStats),

	"subscribe": first, "psubscribe": first, "ssubscribe": first, "monitor": first,
	"unsubscribe": first, "punsubscribe": first, "sunsubscribe": first,
	// A session subscribes at every shard, so a sum would count it several times.
	"pubsub|numsub": all(most), "pubsub|shardnumsub": all(most), "pubsub|numpat": all(most),
	"pubsub|channels": all(union), "pubsub|shardchannels": all(union),

	"client|list": all(clientList), "client|kill": some(most), "client|unblock": all(most),
	"client|pause": first, "client|unpause": first,
	// The client that it redirects to may not have reached every shard yet. Those take up the state afterwards.
	"client|tracking": anySuccess,

	"wait": all(least), "waitaof": all(least),
	"save": first, "bgsave": first, "bgrewriteaof": first, "lastsave": all(least),
	"config|set": first, "config|resetstat": first, "config|rewrite": first,

	"info": all(info), "debug": some(debug), "acl|log": all(aclLog), "acl|save": first,
	"slowlog|get": all(commandLog), "slowlog|len": all(sum), "slowlog|reset": first,
	"commandlog|get": all(commandLog), "commandlog|len": all(sum), "commandlog|reset": first,
	"latency|latest": all(latencyLatest), "latency|history": all(latencyHistory), "latency|histogram": all(latencyHistogram),
	"latency|graph": some(reports), "latency|doctor": all(reports), "latency|reset": all(most),
	"memory|stats": all(memoryStats), "memory|doctor": all(reports), "memory|malloc-stats": all(reports), "memory|purge": first,
	"hotkeys|start": first, "hotkeys|stop": first, "hotkeys|reset": first, "hotkeys|get": all(concatenate),
}

// A combiner makes one value of one or more, none of which is an error. It may change them.
type combiner func(args [][]byte, values []resp.Value) resp.Value

func isError(reply []byte) bool { return len(reply) > 0 && (reply[0] == '-' || reply[0] == '!') }

// first is for a command to which all shards say the same, unless it fails on one.
func first(w *resp.Writer, _ [][]byte, replies [][]byte) {
	w.Raw(replies[max(slices.IndexFunc(replies, isError), 0)])
}

func unlessFailed(merge Func) Func {
	return func(w *resp.Writer, args [][]byte, replies [][]byte) {
		if slices.ContainsFunc(replies, isError) {
			first(w, args, replies)
		} else {
			merge(w, args, replies)
		}
	}
}

// all is for a command that must succeed on every shard.
func all(combine combiner) Func { return unlessFailed(some(combine)) }

// some is for a command that has succeeded if it has on any shard.
func some(combine combiner) Func {
	return func(w *resp.Writer, args [][]byte, replies [][]byte) {
		var values []resp.Value
		for _, reply := range replies {
			if value, err := decode(reply); err == nil && !isError(reply) {
				values = append(values, value)
			}
		}
		if len(values) == 0 {
			first(w, args, replies)
		} else {
			encode(w, combine(args, values))
		}
	}
}

// anySuccess prefers a success, and then any error to that of a shard which runs no script.
func anySuccess(w *resp.Writer, _ [][]byte, replies [][]byte) {
	chosen := slices.IndexFunc(replies, func(reply []byte) bool { return !isError(reply) })
	if chosen < 0 {
		chosen = slices.IndexFunc(replies, func(reply []byte) bool { return !bytes.HasPrefix(reply, []byte("-NOTBUSY")) })
	}
	w.Raw(replies[max(chosen, 0)])
}

// joinArrays is concatenate for replies that may be too long to decode.
func joinArrays(w *resp.Writer, _ [][]byte, replies [][]byte) {
	var joined []byte
	// A key that moves by itself may show on its source, and then on its target.
	seen := map[string]bool{}
	for _, reply := range replies {
		header, body, _ := bytes.Cut(reply, []byte("\r\n"))
		if _, err := strconv.ParseUint(string(bytes.TrimPrefix(header, []byte("*"))), 10, 40); err != nil {
			w.Raw(reply)
			return
		}
		for len(body) > 0 {
			element := body[:resp.ReplyBytes(body)]
			if body = body[len(element):]; !seen[string(element)] {
				seen[string(element)], joined = true, append(joined, element...)
			}
		}
	}
	w.Array(len(seen))
	w.Raw(joined)
}

// anyKey gives each shard that has keys the same chance. Slots spread keys evenly enough for that.
func anyKey(_ [][]byte, values []resp.Value) resp.Value {
	none := values[0]
	if values = slices.DeleteFunc(values, func(v resp.Value) bool { return v.Null }); len(values) == 0 {
		return none
	}
	return values[rand.IntN(len(values))]
}

func sum(_ [][]byte, values []resp.Value) resp.Value {
	return fold(values, func(a, b int64) int64 { return a + b })
}

func least(_ [][]byte, values []resp.Value) resp.Value {
	return fold(values, func(a, b int64) int64 { return min(a, b) })
}

func most(_ [][]byte, values []resp.Value) resp.Value {
	return fold(values, func(a, b int64) int64 { return max(a, b) })
}

// fold combines the integers that are in the same place in each value. The rest is the first value's.
func fold(values []resp.Value, combine func(a, b int64) int64) resp.Value {
	result := values[0]
	for _, value := range values[1:] {
		if result.Type == ':' {
			result = integer(combine(intOf(result), intOf(value)))
		}
		for i := range min(len(result.Elements), len(value.Elements)) {
			result.Elements[i] = fold([]resp.Value{result.Elements[i], value.Elements[i]}, combine)
		}
	}
	return result
}

func concatenate(_ [][]byte, values []resp.Value) resp.Value {
	result := values[0]
	for _, value := range values[1:] {
		if result.Null {
			result = value
		} else {
			result.Elements = append(result.Elements, value.Elements...)
		}
	}
	return result
}

func union(args [][]byte, values []resp.Value) resp.Value {
	result, seen := concatenate(args, values), map[string]bool{}
	result.Elements = slices.DeleteFunc(result.Elements, func(name resp.Value) bool {
		repeated := seen[name.Text]
		seen[name.Text] = true
		return repeated
	})
	return result
}
