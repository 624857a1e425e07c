package dispatch

import (
	"io"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// These spare a command with a huge value a second copy of it.

// minLentBytes is where a copy begins to cost more than the goroutine that sends a loan.
const minLentBytes = 4 << 20

// CanLend reports whether so many bytes of the reply should go by Lend. A loan keeps the
// whole value in memory, while its client is charged only for the part.
func (c *Call) CanLend(size, wholeSize int) bool {
	return size >= max(minLentBytes, wholeSize/2) && c.CanBlock() && c.client.Replies == RepliesOn && c.client.Conn.CanLend()
}

// Lend writes a string that is read from source as the client takes it, with no stripe held.
// It closes source. The handler must not move what it has written so far.
func (c *Call) Lend(source io.ReadCloser, size int) {
	c.Reply.BulkHeader(size)
	c.client.Conn.Lend(source, size)
	c.Reply.EndBulk()
	c.lentBytes += size
}

// Spare returns the end of a huge argument that nobody but the handler needs, or nothing.
// The handler may give that to resp.Vacate as it goes.
func (c *Call) Spare(argument []byte) []byte {
	if len(argument) < resp.MinVacatedBytes || !c.CanBlock() || c.Logging() {
		return nil
	}
	// The logs of slow and large commands show the start.
	return argument[min(len(argument), c.settings.SlowlogEntryMaxStringLen):]
}
