package merge

import (
	"cmp"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
)

// reports puts texts for people one after the other.
func reports(_ [][]byte, values []resp.Value) resp.Value {
	var text strings.Builder
	for _, value := range values {
		fmt.Fprintf(&text, "On one shard: %s", textOf(value))
	}
	return textLike(values[0], text.String())
}

// clientList keeps a session's line from the shard that it used last. Its address tells
// it from a direct client of another shard that happens to have the same id.
func clientList(_ [][]byte, values []resp.Value) resp.Value {
	var lines []string
	places := map[[2]string]int{}
	for _, value := range values {
		for line := range strings.Lines(textOf(value)) {
			client := [2]string{property(line, "id="), property(line, "addr=")}
			if place, seen := places[client]; !seen {
				places[client], lines = len(lines), append(lines, line)
			} else if slices.Compare(staleness(line), staleness(lines[place])) < 0 {
				lines[place] = line
			}
		}
	}
	for i, line := range lines {
		if description, _, found := strings.Cut(line, dispatch.RecencyField); found {
			lines[i] = description + "\n"
		}
	}
	return textLike(values[0], strings.Join(lines, ""))
}

// staleness puts a blocked client's line before all others. In a transaction it has only whole seconds to go by.
func staleness(line string) []int64 {
	if strings.Contains(property(line, "flags="), "b") {
		return nil
	}
	return []int64{-parseInt(property(line, dispatch.RecencyField[1:])), parseInt(property(line, "idle="))}
}

func property(line, prefix string) string {
	for word := range strings.FieldsSeq(line) {
		if value, found := strings.CutPrefix(word, prefix); found {
			return value
		}
	}
	return ""
}

// functionStats is the reply of a shard that runs a function, if any does.
func functionStats(_ [][]byte, values []resp.Value) resp.Value {
	return values[max(slices.IndexFunc(values, func(v resp.Value) bool { return !field(v, "running_script").Null }), 0)]
}

// debug combines digests, to which a shard that lacks the keys adds only zeros.
func debug(args [][]byte, values []resp.Value) resp.Value {
	result := values[0]
	if len(args) < 2 || !parse.Is(args[1], "DIGEST") && !parse.Is(args[1], "DIGEST-VALUE") {
		return result
	}
	for _, value := range values[1:] {
		result.Text = xorHex(result.Text, value.Text)
		for i, digest := range result.Elements {
			result.Elements[i].Text = xorHex(digest.Text, at(value, i).Text)
		}
	}
	return result
}

func xorHex(a, b string) string {
	x, _ := hex.DecodeString(a)
	y, _ := hex.DecodeString(b)
	return hex.EncodeToString(x[:subtle.XORBytes(x, x, y)])
}

func commandLog(args [][]byte, values []resp.Value) resp.Value {
	return latest(args, values, func(entry resp.Value) int64 { return intOf(at(entry, 1)) })
}

func aclLog(args [][]byte, values []resp.Value) resp.Value {
	return latest(args, values, func(entry resp.Value) int64 { return intOf(field(entry, "timestamp-last-updated")) })
}

// usualLogEntries is how many entries of a log a command returns unless it is given a count.
const usualLogEntries = 10

// latest returns the newest entries of all shards' logs. Their count is the third argument.
func latest(args [][]byte, values []resp.Value, timeOf func(resp.Value) int64) resp.Value {
	result, count := concatenate(args, values), int64(usualLogEntries)
	slices.SortStableFunc(result.Elements, func(a, b resp.Value) int { return cmp.Compare(timeOf(b), timeOf(a)) })
	if len(args) > 2 {
		count = parseInt(string(args[2]))
	}
	if count >= 0 && count < int64(len(result.Elements)) {
		result.Elements = result.Elements[:count]
	}
	return result
}

func latencyHistory(args [][]byte, values []resp.Value) resp.Value {
	result := concatenate(args, values)
	slices.SortStableFunc(result.Elements, func(a, b resp.Value) int { return cmp.Compare(intOf(at(a, 0)), intOf(at(b, 0))) })
	return result
}

// latencyLatest has a row for each event: its name, the time and length of its latest spike,
// its longest, and the sum and number of all.
func latencyLatest(args [][]byte, values []resp.Value) resp.Value {
	result, events := concatenate(args, values), map[string]resp.Value{}
	for _, row := range result.Elements {
		name := at(row, 0).Text
		if other, seen := events[name]; seen && len(row.Elements) >= 6 {
			if intOf(at(other, 1)) > intOf(at(row, 1)) {
				row.Elements[1], row.Elements[2] = integer(intOf(at(other, 1))), integer(intOf(at(other, 2)))
			}
			row.Elements[3] = integer(max(intOf(at(row, 3)), intOf(at(other, 3))))
			row.Elements[4] = integer(intOf(at(row, 4)) + intOf(at(other, 4)))
			row.Elements[5] = integer(intOf(at(row, 5)) + intOf(at(other, 5)))
		}
		events[name] = row
	}
	result.Elements = nil
	for _, name := range slices.Sorted(maps.Keys(events)) {
		result.Elements = append(result.Elements, events[name])
	}
	return result
}

// latencyHistogram adds up histograms, in which each bucket also counts all before it.
func latencyHistogram(_ [][]byte, values []resp.Value) resp.Value {
	commands := map[string]map[int64]int64{}
	for _, value := range values {
		for name, details := range pairs(value) {
			if commands[name] == nil {
				commands[name] = map[int64]int64{}
			}
			var before int64
			for bound, count := range pairs(field(*details, "histogram_usec")) {
				commands[name][parseInt(bound)] += intOf(*count) - before
				before = intOf(*count)
			}
		}
	}
	bulk := func(text string) resp.Value { return resp.Value{Type: '$', Text: text} }
	mapOf := func(elements ...resp.Value) resp.Value {
		if values[0].Type == '%' {
			return resp.Value{Type: '%', Elements: elements}
		}
		return resp.Value{Type: '*', Elements: elements}
	}
	var listed []resp.Value
	for _, name := range slices.Sorted(maps.Keys(commands)) {
		var buckets []resp.Value
		var calls int64
		for _, bound := range slices.Sorted(maps.Keys(commands[name])) {
			calls += commands[name][bound]
			buckets = append(buckets, integer(bound), integer(calls))
		}
		listed = append(listed, bulk(name), mapOf(bulk("calls"), integer(calls), bulk("histogram_usec"), mapOf(buckets...)))
	}
	return mapOf(listed...)
}

// memoryStats adds up the sizes, and then works the ratios out again.
func memoryStats(args [][]byte, values []resp.Value) resp.Value {
	result := sum(args, values)
	of := func(name string) float64 { return float64(intOf(field(result, name))) }
	used, data := of("total.allocated"), of("dataset.bytes")
	ratios := map[string]float64{
		"dataset.percentage": 100 * data / max(used-of("startup.allocated"), data, 1),
		"peak.percentage":    100 * used / max(of("peak.allocated"), 1),
		"fragmentation":      (used + of("fragmentation.bytes")) / max(used, 1),
	}
	for name, value := range pairs(result) {
		if ratio, isRatio := ratios[name]; isRatio {
			value.Text = strconv.FormatFloat(ratio, 'f', -1, 64)
		} else if name == "keys.bytes-per-key" {
			*value = integer(int64(data / max(of("keys.count"), 1)))
		}
	}
	return result
}
