package workload

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"math"
	"net"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// A conn speaks RESP2 with no pool and no retry, so that its user knows what was sent where.
type conn struct {
	socket net.Conn
	input  *bufio.Reader
}

type command []any

// A reply's Text is empty for nil and for an array.
type reply = resp.Value

func isError(r reply) bool { return r.Type == '-' }

func texts(r reply) (all []string) {
	for _, element := range r.Elements {
		all = append(all, element.Text)
	}
	return all
}

func dial(addr string, target Target) (*conn, error) {
	var socket net.Conn
	var err error
	user, password, encryption := target.Login()
	if dialer := (&net.Dialer{Timeout: target.Patience}); encryption != nil {
		socket, err = tls.DialWithDialer(dialer, "tcp", addr, encryption)
	} else {
		socket, err = dialer.Dial("tcp", addr)
	}
	c := &conn{socket, bufio.NewReader(socket)}
	if err == nil && user != "" {
		// A refusal shows in the reply to the first request.
		if _, err = c.exchange(target.Patience, command{"AUTH", user, password}); err != nil {
			_ = socket.Close()
		}
	}
	return c, err
}

// exchange sends commands in one write. After an error it returns the replies that came, and the connection is spoilt.
func (c *conn) exchange(patience time.Duration, commands ...command) (replies []reply, err error) {
	for err = c.write(patience, commands...); len(replies) < len(commands) && err == nil; {
		var next reply
		if next, err = c.read(); err == nil {
			replies = append(replies, next)
		}
	}
	return replies, err
}

func (c *conn) read() (reply, error) { return resp.ReadValue(c.input, math.MaxInt64) }

// write also limits the reads that follow.
func (c *conn) write(patience time.Duration, commands ...command) error {
	var request resp.Writer
	for _, command := range commands {
		request.Array(len(command))
		for _, arg := range command {
			request.BulkString(fmt.Sprint(arg))
		}
	}
	_ = c.socket.SetDeadline(time.Now().Add(patience)) // It fails only if the write will.
	_, err := c.socket.Write(request.Buffer)
	return err
}
