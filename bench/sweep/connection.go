package sweep

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

const patience = time.Minute

// A connection speaks RESP2. It passes over replies, and fails on any error among them.
type connection struct {
	net.Conn
	replies *bufio.Reader
	// moved counts the bytes in both directions.
	moved int
}

func dial(addr string) (*connection, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	return &connection{Conn: conn, replies: bufio.NewReaderSize(conn, 256<<10)}, conn.SetDeadline(time.Now().Add(patience))
}

func (c *connection) do(text string, at place) error {
	var b batch
	b.add(parse(text), at)
	return c.exchange(&b)
}

func (c *connection) exchange(b *batch) error {
	if _, err := c.Write(b.bytes); err != nil {
		return err
	}
	c.moved += len(b.bytes)
	for left := b.commands; left > 0; left-- {
		line, err := c.replies.ReadSlice('\n')
		if err != nil {
			return err
		}
		c.moved += len(line)
		switch line[0] {
		case '-':
			return fmt.Errorf("the server answered %q", line[:len(line)-2])
		case '*', '$':
			length, err := strconv.Atoi(string(line[1 : len(line)-2]))
			if line[0] == '*' {
				left += max(length, 0)
			} else if err == nil && length >= 0 {
				c.moved += length
				_, err = c.replies.Discard(length + 2)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// dump returns the serialized value of the first key.
func (c *connection) dump() ([]byte, error) {
	if _, err := io.WriteString(c, "DUMP key:0\r\n"); err != nil {
		return nil, err
	}
	reply, err := resp.ReadValue(c.replies, 1<<30)
	return []byte(reply.Text), err
}
