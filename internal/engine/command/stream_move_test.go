package command_test

import (
	"bufio"
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/types"
	"github.com/holdfast-kv/holdfast/internal/types/codec/recipe"
)

// TestAnyStreamThatCommandsMakeIsRebuilt takes small streams the way of large ones: through their
// DUMP payloads and then Rebuild, to a node that loads them and has a replica.
//
//test:sequential
func TestAnyStreamThatCommandsMakeIsRebuilt(t *testing.T) {
	g := grammar{rules: withAllOfRedis()}
	g.rules["remove"] += "|XTRIM s MAXLEN 0|XSETID s <id> [MAXDELETEDID <id>]|XSETID s 9999999999999-0|" +
		"XSETID s 9999999999999-60 ENTRIESADDED 9223372036854775807|XCLAIM s <g> <c> 0 <id> RETRYCOUNT 9223372036854775807"
	source, target := nodetest.Start(t).Dial(), nodetest.Start(t)
	rebuilt, mirror := target.Dial(), target.Mirror()
	loader, done := target.Engine.NewLoader()
	defer done()
	data, random := keyspace.New(1, false), rand.New(rand.NewPCG(3, 0))
	defer data.Close()
	v := data.NewValue(keyspace.String)
	defer v.Remove()

	for round := range 150 {
		if round%10 == 0 {
			source.Do("FLUSHALL")
			source.Do("XADD s MAXLEN 0 9999999999999-0 f v") // Its first round finds it with nothing in it.
		}
		if round%10 == 1 {
			source.Do("XGROUP CREATE s g 0")
		}
		for range 30 * min(round%10, 1) {
			source.Do(g.command(random))
		}
		source.Send("DUMP s")
		payload, err := source.ReadValue()
		if err == nil {
			err = rdb.Restore([]byte(payload.Text), v, rdb.Options{Encoding: &config.Default[config.Node]().Encoding})
		}
		if err != nil {
			t.Fatal(err)
		}
		var steps recipe.Writer
		steps.Start([]byte("s"), func(command []byte) error { return loader.Apply(parsed(t, command)) })
		steps.Words("DEL")
		if types.Of(v).Rebuild(&steps, v); steps.Err() != nil {
			t.Fatalf("%v\nfor %s", steps.Err(), describeStream(source))
		}
		const digest = "DEBUG DIGEST-VALUE s"
		if got, want := rebuilt.Do(digest)+describeStream(rebuilt), source.Do(digest)+describeStream(source); got != want {
			t.Fatalf("\n got %s\nwant %s", got, want)
		}
		if err := mirror.Check(); err != nil {
			t.Fatal(err)
		}
	}
}

func parsed(t *testing.T, raw []byte) []resp.Command {
	value, err := resp.ReadValue(bufio.NewReader(bytes.NewReader(raw)), int64(len(raw))+1<<20)
	if err != nil {
		t.Fatal(err)
	}
	var command resp.Command
	for _, word := range value.Elements {
		command.Args = append(command.Args, []byte(word.Text))
	}
	return []resp.Command{command}
}
