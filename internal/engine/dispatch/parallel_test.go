package dispatch_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/writelog/logstream"
)

const (
	parallelKeys     = 1_000_000
	parallelPipeline = 16
)

// BenchmarkParallel reports how much more two cores run than one, from parsing a
// pipeline to its replies. With a replica, the log is on and a goroutine reads it.
func BenchmarkParallel(b *testing.B) {
	value := strings.Repeat("v", 64)
	for _, mode := range []string{"alone", "replica"} {
		node := nodetest.Start(b)
		for first := 0; first < parallelKeys; first += 10_000 {
			pipeline(node.Dial(), 10_000, fmt.Sprintf("SET key:%08d%%04d %s", first/10_000, value))
		}
		if mode == "replica" {
			followLog(b, node.Engine)
		}
		for _, args := range [][]string{{"GET", ""}, {"SET", "", value}} {
			loads := [][][]byte{randomPipelines(args), randomPipelines(args)}
			b.Run(args[0]+"/"+mode, func(b *testing.B) {
				reportGain(b, func() float64 { return timePipelines(node.Engine, loads[:1]).Seconds() },
					func() float64 { return timePipelines(node.Engine, loads).Seconds() / 2 })
			})
		}
	}
}

// BenchmarkParallelApply reports the same for a replica, from splitting its master's log to logging that again.
func BenchmarkParallelApply(b *testing.B) {
	node := nodetest.Start(b)
	node.Engine.SetState(dispatch.State{Role: dispatch.Replica})
	node.Engine.Exclusively(node.Engine.Log.Enable)
	writes := slices.Concat(randomPipelines([]string{"SET", "", strings.Repeat("v", 64)})...)
	timeOn := func(cores int) float64 {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
		began, applier := time.Now(), node.Engine.NewApplier(0)
		batches := logstream.NewAhead(logstream.New(bytes.NewReader(writes), 256<<10, logstream.AnyLength))
		go batches.Run(b.Context())
		for raw, commands, err := batches.Next(); err == nil; raw, commands, err = batches.Next() {
			if err := applier.Apply(commands); err != nil {
				b.Fatal(err)
			}
			node.Engine.Log.Append(0, 0, raw)
		}
		return time.Since(began).Seconds()
	}
	timeOn(1) // This makes the keys.
	reportGain(b, func() float64 { return timeOn(1) }, func() float64 { return timeOn(2) })
}

// reportGain takes the seconds that one core, and two, need for parallelKeys commands.
func reportGain(b *testing.B, onOne, onTwo func() float64) {
	var one, gains []float64
	for b.Loop() {
		one = append(one, onOne())
		gains = append(gains, one[len(one)-1]/onTwo())
	}
	slices.Sort(one)
	slices.Sort(gains)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(one[len(one)/2]*1e9/parallelKeys, "ns/command")
	b.ReportMetric(gains[len(gains)/2], "times-on-2-cores")
}

func followLog(b *testing.B, engine *dispatch.Engine) {
	engine.Exclusively(engine.Log.Enable)
	reader, err := engine.Log.NewReader(engine.Log.End(), 0)
	if err != nil {
		b.Fatal(err)
	}
	var reading sync.WaitGroup
	reading.Go(func() {
		var sent []byte
		for next, err := reader.Next(); err == nil; next, err = reader.Next() {
			if sent = append(sent[:0], next...); len(next) == 0 {
				reader.Wait()
			}
		}
	})
	b.Cleanup(func() {
		reader.Close()
		reading.Wait()
	})
}

func randomPipelines(args []string) (pipelines [][]byte) {
	for range parallelKeys / parallelPipeline {
		var request resp.Writer
		for range parallelPipeline {
			args[1] = fmt.Sprintf("key:%012d", rand.IntN(parallelKeys))
			request.BulkStrings(args...)
		}
		pipelines = append(pipelines, request.Buffer)
	}
	return pipelines
}

// timePipelines gives each load a client and a core.
func timePipelines(engine *dispatch.Engine, loads [][][]byte) time.Duration {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(len(loads)))
	var clients sync.WaitGroup
	began := time.Now()
	for id, pipelines := range loads {
		clients.Go(func() {
			var conn struct {
				input  bytes.Reader
				parser resp.Reader
				reply  resp.Writer
				_      [128]byte // The two do not share a cache line.
			}
			client := engine.NewSocketlessClient(int64(id), &conn.reply)
			for n, request := range pipelines {
				conn.input.Reset(request)
				_, _ = conn.parser.Fill(&conn.input)
				batch, _ := conn.parser.Batch(resp.Limits{MaxBulkBytes: 1 << 20})
				client.PlanBatch(batch)
				client.BeginBatch()
				for _, command := range batch {
					client.Run(command)
				}
				client.EndBatch()
				conn.reply.Rewind(0)
				// A real core is free for the log's reader about once for each 50 connections.
				if n%50 == 0 {
					runtime.Gosched()
				}
			}
		})
	}
	clients.Wait()
	return time.Since(began)
}
