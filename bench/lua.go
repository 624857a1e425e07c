package main

import (
	"context"
	"fmt"
	"net"
	"reflect"
	"strings"
)

// Each of these scripts works far longer than its request takes to arrive.
// Its result depends on all of that work, and not on the order of a table's fields.
const (
	arithmeticScript = `local sum = 0
		for i = 1, 40000 do sum = (sum + i * 3 - i / 4) % 1000003 end
		return tostring(sum)`
	droppedTablesScript = `local sum = 0
		for i = 1, 5000 do local point = {x = i, y = i + 1} sum = sum + point.x + point.y end
		return sum`
	keptTablesScript = `local points, sum = {}, 0
		for i = 1, 5000 do points[#points + 1] = {x = i, y = i + 1} end
		for _, point in ipairs(points) do sum = sum + point.x + point.y end
		return sum`
	gmatchScript = `local text, sum = string.rep('user=ada visits=1815 plan=basic region=eu ', 25), 0
		for i = 1, 40 do
			for name, value in string.gmatch(text, '(%a+)=(%w+)') do sum = sum + #name + #value end
		end
		return sum`
	hashToMapScript = `local sum = 0
		for i = 1, 100 do
			local flat, map = redis.call('HGETALL', KEYS[1]), {}
			for j = 1, #flat, 2 do map[flat[j]] = flat[j + 1] end
			sum = sum + tonumber(map['field' .. i % 20])
		end
		return sum`
)

// catching returns a script that counts how often pcall catches an error of one statement.
func catching(statement string) string {
	return `local function fail(absent) ` + statement + ` end
		local caught = 0
		for i = 1, 1500 do
			local ok, reason = pcall(fail)
			if not ok and type(reason) == 'string' then caught = caught + 1 end
		end
		return caught`
}

// roundTrip returns a script that turns a record into a string and back.
func roundTrip(encode, decode string) string {
	return `local order = {id = 0, customer = 'Ada Lovelace', paid = true, total = 59.5, tags = {'gift', 'express'},
			items = {{sku = 'A-100', count = 2}, {sku = 'B-205', count = 1}}}
		local sum = 0
		for i = 1, 200 do
			order.id = i
			local text = ` + encode + `(order)
			local copy = ` + decode + `(text)
			sum = sum + #text + copy.id + copy.total + copy.items[1].count + #copy.tags[2]
		end
		return sum`
}

// newScript is a token bucket, as sent by a client that writes its arguments into the source.
const newScript = `local now, capacity, perSecond = 1__rand_int__, 100, 5
	local bucket = redis.call('HMGET', KEYS[1], 'tokens', 'at')
	local tokens, at = tonumber(bucket[1]) or capacity, tonumber(bucket[2]) or now
	tokens = math.min(capacity, tokens + math.max(0, now - at) * perSecond)
	if tokens < 1 then
		return {0, math.ceil((1 - tokens) / perSecond)}
	end
	redis.call('HSET', KEYS[1], 'tokens', tokens - 1, 'at', now)
	redis.call('EXPIRE', KEYS[1], 60)
	return {1, math.floor(tokens - 1)}`

const (
	engineTarget  = "≤ 1.5"
	libraryTarget = "≤ 1.25"
)

var luaRows = judged(byCPUTime,
	longScript("Lua: an arithmetic loop", arithmeticScript).aiming(engineTarget),
	longScript("Lua: small tables, dropped", droppedTablesScript).aiming(engineTarget),
	longScript("Lua: small tables, kept in a list", keptTablesScript).aiming(engineTarget),
	longScript("Lua: pcall of error('text')", catching("error('text')")).aiming(engineTarget),
	longScript("Lua: pcall of indexing nil", catching("return absent.field")).aiming(engineTarget),
	longScript("Lua: pcall of a failing cjson.decode", catching(`return cjson.decode('{"id": oops}')`)).aiming(engineTarget),
	longScript("Lua: cjson, encode and decode", roundTrip("cjson.encode", "cjson.decode")).aiming(libraryTarget),
	longScript("Lua: cmsgpack, pack and unpack", roundTrip("cmsgpack.pack", "cmsgpack.unpack")).aiming(libraryTarget),
	longScript("Lua: gmatch", gmatchScript).aiming(libraryTarget),
	longScript("Lua: HGETALL into a map", hashToMapScript).aiming(libraryTarget),
	row{name: "Lua: EVAL of a new script", target: engineTarget, command: []string{"EVAL", newScript, "1", "bucket"},
		keys: keyCount, sequential: true, pipeline: 16, requests: 30_000},
)

// longScript returns a row in which one client calls a script on a hash of 20 fields.
func longScript(name, source string) row {
	hash := []any{"HSET", "hash"}
	for i := range 20 {
		hash = append(hash, fmt.Sprint("field", i), i*7919)
	}
	setup := [][]any{hash, {"SCRIPT", "LOAD", source}}
	r := row{name: name, fill: fill{len(setup), func(i int) []any { return setup[i] }},
		command: []string{"EVALSHA", sha1Of(source), "1", "hash"}, keys: 1}
	return r.fromOneClient(1000)
}

// measureScript compares the servers' results before their speed, since the load generator notices only errors.
func measureScript(ctx context.Context, p plan, r row, servers [2]*server) (string, error) {
	var command []any
	for _, word := range r.command {
		command = append(command, strings.ReplaceAll(word, "__rand_int__", numbered("", 0)))
	}
	var results [2]any
	for side, s := range servers {
		err := s.load(ctx, r.fill)
		if err == nil {
			results[side], err = s.client.Do(ctx, command...).Result()
		}
		if err != nil {
			return "", fmt.Errorf("%s: %w", s.program, err)
		}
	}
	if !reflect.DeepEqual(results[0], results[1]) {
		return "", fmt.Errorf("the result is %#v, but Valkey's is %#v", results[0], results[1])
	}
	return measureSpeed(ctx, p, r, servers)
}

var heldTablesRow = row{name: "Lua: holding 200,000 tables of one field", target: peakTarget}

func holdTables(conn net.Conn) error {
	return send(conn, "EVAL", `local count, held, sum = 200000, {}, 0
		for i = 1, count do held[i] = {id = i} end
		for i = 1, count do sum = sum + held[i].id end
		assert(sum == count * (count + 1) / 2, 'the tables lost their values')
		return redis.status_reply('OK')`, "0")
}
