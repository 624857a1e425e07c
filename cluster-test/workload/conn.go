package workload

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"
)

// A conn speaks RESP2 with no pool and no retry, so that its user knows what was sent where.
type conn struct {
	socket net.Conn
	input  *bufio.Reader
}

type command []any

// A reply is a text, which is empty for nil, an array or an error.
type reply struct {
	text    string
	items   []reply
	isError bool
}

func (r reply) texts() []string {
	var texts []string
	for _, item := range r.items {
		texts = append(texts, item.text)
	}
	return texts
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

// exchange sends commands in one write. After an error the connection is spoilt.
func (c *conn) exchange(patience time.Duration, commands ...command) ([]reply, error) {
	var request []byte
	for _, command := range commands {
		request = fmt.Appendf(request, "*%d\r\n", len(command))
		for _, arg := range command {
			text := fmt.Sprint(arg)
			request = fmt.Appendf(request, "$%d\r\n%s\r\n", len(text), text)
		}
	}
	_ = c.socket.SetDeadline(time.Now().Add(patience)) // It fails only if the write will.
	if _, err := c.socket.Write(request); err != nil {
		return nil, err
	}
	return c.readMany(len(commands))
}

func (c *conn) readMany(count int) (replies []reply, err error) {
	for range count {
		r, err := c.read()
		if err != nil {
			return nil, err
		}
		replies = append(replies, r)
	}
	return replies, nil
}

func (c *conn) read() (r reply, err error) {
	line, err := c.input.ReadString('\n')
	if err != nil {
		return r, err
	}
	kind, text := line[0], strings.TrimSpace(line[1:])
	if kind != '$' && kind != '*' {
		return reply{text: text, isError: kind != '+' && kind != ':'}, nil
	}
	length, err := strconv.Atoi(text)
	if err != nil || length < 0 {
		return r, err
	}
	if kind == '*' {
		r.items, err = c.readMany(length)
		return r, err
	}
	body := make([]byte, length+len("\r\n"))
	_, err = io.ReadFull(c.input, body)
	return reply{text: string(body[:length])}, err
}
