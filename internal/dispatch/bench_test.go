package dispatch_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/nodetest"
	"github.com/holdfast-kv/holdfast/internal/resp"
)

// BenchmarkPipeline is for profiles of the path from socket to socket. Its
// pipelines are long, so that the kernel takes little of the time.
func BenchmarkPipeline(b *testing.B) {
	const keys, length = 1_000_000, 1024
	value := strings.Repeat("v", 64)
	conn := nodetest.Start(b).Dial()
	for first := 0; first < keys; first += 10_000 {
		pipeline(conn, 10_000, fmt.Sprintf("SET key:%08d%%04d %s", first/10_000, value))
	}
	for _, work := range []struct {
		args  []string
		reply string
	}{{[]string{"GET", ""}, "$64\r\n" + value + "\r\n"}, {[]string{"SET", "", value}, "+OK\r\n"}} {
		requests := make([]resp.Writer, keys/length)
		for i := range len(requests) * length {
			work.args[1] = fmt.Sprintf("key:%012d", rand.IntN(keys))
			requests[i/length].BulkStrings(work.args...)
		}
		replies := make([]byte, length*len(work.reply))
		b.Run(work.args[0], func(b *testing.B) {
			for i := 0; i < b.N; i += length {
				_, _ = conn.Write(requests[i/length%len(requests)].Buffer) // The read then fails too.
				if _, err := io.ReadFull(conn, replies); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
