package replay

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"math"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
)

// maxReadBytes of replies end an answer, and leave the other commands for the next request.
const maxReadBytes = 4 << 20

// A Reader shows what a stream has made of a shard. It sees keys whatever their deadlines.
type Reader struct{ *master }

// NewReader returns one that ends with ctx, and must be closed.
func NewReader(ctx context.Context, group transfer.Group, shard topology.Shard) (Reader, error) {
	m, err := dial(ctx, group, shard)
	return Reader{m}, err
}

// Close ends the link.
func (r Reader) Close() { r.close() }

// Run gives take the replies to commands that only read. It stops at one that fails.
func (r Reader) Run(db int, commands [][]string, take func(i int, reply resp.Value) error) error {
	for done := 0; done < len(commands); {
		var w resp.Writer
		w.BulkStrings("SELECT", strconv.Itoa(db))
		for _, command := range commands[done:] {
			w.BulkStrings(command...)
		}
		if err := r.tell(request{Step: read}, w.Buffer); err != nil {
			return err
		}
		answer, body, err := r.drain()
		if err != nil {
			return err
		} else if answer.Replies < 2 || answer.Replies-1 > len(commands)-done {
			return fmt.Errorf("shard %d gave %d replies", r.shard, answer.Replies)
		}
		replies := bufio.NewReader(bytes.NewReader(body))
		for i := range answer.Replies {
			reply, err := resp.ReadValue(replies, math.MaxInt64)
			if err == nil && i > 0 {
				err, done = take(done, reply), done+1
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *receiver) read(body []byte) (reply answer, replies []byte, err error) {
	for args := range parseBody(body) {
		text, err := r.replayer.Read(args)
		if err != nil {
			return reply, nil, err
		}
		if reply.Replies, replies = reply.Replies+1, append(replies, text...); len(replies) > maxReadBytes {
			break
		}
	}
	return reply, replies, nil
}
