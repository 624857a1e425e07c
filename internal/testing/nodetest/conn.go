package nodetest

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/quoted"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// patience is how long a test waits for what must happen, on a busy machine.
const patience = 30 * time.Second

// Closed stands for the reply on a connection that the server has closed.
const Closed = "(closed)"

// A Conn is a client that ends the test on any trouble. Commands are lines in
// the quoting of redis-cli, and replies are as resp.Value prints them.
type Conn struct {
	net.Conn
	t      testing.TB
	reader *bufio.Reader
}

// Dial connects to host:port, or to the absolute path of a Unix socket, until the test ends.
func Dial(t testing.TB, address string) *Conn {
	t.Helper()
	network := "tcp"
	if strings.HasPrefix(address, "/") {
		network = "unix"
	}
	socket, err := net.Dial(network, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	return &Conn{Conn: socket, t: t, reader: bufio.NewReader(socket)}
}

// DialTLS is Dial to a tls-port.
func DialTLS(t testing.TB, address string, config *tls.Config) *Conn {
	t.Helper()
	c := Dial(t, address)
	c.Conn = tls.Client(c.Conn, config)
	c.reader.Reset(c.Conn)
	return c
}

// Send writes commands in one piece.
func (c *Conn) Send(lines ...string) {
	c.t.Helper()
	var commands [][]string
	for _, line := range lines {
		words, err := quoted.Split(line)
		if err != nil {
			c.t.Fatalf("%s: %v", line, err)
		}
		commands = append(commands, words)
	}
	c.SendWords(commands...)
}

// SendWords is Send for commands that are split already.
func (c *Conn) SendWords(commands ...[]string) {
	c.t.Helper()
	var request resp.Writer
	for _, words := range commands {
		request.BulkStrings(words...)
	}
	if _, err := c.Write(request.Buffer); err != nil && !isClosed(err) {
		c.t.Fatal(err)
	}
}

func isClosed(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// ReadValue returns the next reply or message, or why there is none.
func (c *Conn) ReadValue() (resp.Value, error) {
	if err := c.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return resp.Value{}, err
	}
	return resp.ReadValue(c.reader, math.MaxInt64)
}

// Receive returns the next reply or message, or Closed.
func (c *Conn) Receive() string {
	c.t.Helper()
	value, err := c.ReadValue()
	if isClosed(err) {
		return Closed
	}
	if err != nil {
		c.t.Fatal(err)
	}
	return value.String()
}

// Do sends a command and returns its reply.
func (c *Conn) Do(line string) string {
	c.t.Helper()
	c.Send(line)
	return c.Receive()
}

// Expect sends a command, unless line is empty, and checks the next reply.
// In want, "..." stands for any text.
func (c *Conn) Expect(line, want string) {
	c.t.Helper()
	if line != "" {
		c.Send(line)
	}
	if got := c.Receive(); !matches(got, want) {
		c.t.Errorf("%s\n got %s\nwant %s", line, got, want)
	}
}

// Await repeats a command until its reply is as Expect wants it.
func (c *Conn) Await(line, want string) {
	c.t.Helper()
	for start := time.Now(); ; time.Sleep(2 * time.Millisecond) {
		got := c.Do(line)
		if matches(got, want) {
			return
		}
		if time.Since(start) > patience {
			c.t.Fatalf("%s\nstill %s\n want %s", line, got, want)
		}
	}
}

func matches(got, want string) bool {
	return got == want || strings.Contains(want, "...") &&
		regexp.MustCompile(`(?s)^`+strings.ReplaceAll(regexp.QuoteMeta(want), `\.\.\.`, `.*`)+`$`).MatchString(got)
}
