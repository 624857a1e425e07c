package poll_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/network/poll"
)

// A pair is a client, and a socket whose poller sends it to ready whenever it takes that over.
type pair struct {
	client net.Conn
	socket *poll.Socket
	ready  chan *poll.Socket
}

func eachNetwork(t *testing.T, test func(*testing.T, pair)) {
	for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": filepath.Join(t.TempDir(), "s")} {
		t.Run(network, func(t *testing.T) { test(t, connect(t, network, address)) })
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func connect(t *testing.T, network, address string) pair {
	listener := must(poll.NewListener(must(net.Listen(network, address)).(poll.Bound)))
	defer listener.Close()
	p := pair{client: must(net.Dial(network, listener.Addr().String())), ready: make(chan *poll.Socket, 1)}
	p.socket = must(listener.Accept(func() time.Duration { return time.Minute }))
	poller := must(poll.NewPoller())
	if err := poller.Add(p.socket); err != nil {
		t.Fatal(err)
	}
	var polling sync.WaitGroup
	polling.Go(func() {
		for turn := 0; ; turn++ {
			ready, _, err := poller.Next(nil, []poll.Patience{poll.GiveWay, poll.Sleep, poll.NoWait}[turn%3])
			if err != nil {
				return
			}
			for _, socket := range ready {
				p.ready <- socket
			}
		}
	})
	t.Cleanup(func() {
		p.client.Close()
		p.socket.Close()
		poller.Close()
		polling.Wait()
	})
	return p
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // It never fails.
	return data
}

func TestAnOwnerThatReleasesItsSocketMissesNoInputAndNotItsEnd(t *testing.T) {
	eachNetwork(t, func(t *testing.T, p pair) {
		sent := noise(1 << 20)
		go func() {
			defer p.client.Close()
			for rest, random := sent, rand.New(rand.NewPCG(1, 2)); len(rest) > 0; {
				rest = rest[must(p.client.Write(rest[:min(len(rest), 1+random.IntN(600))])):]
			}
		}()
		var got []byte
		for buffer := make([]byte, 500); ; {
			if p.socket.Release() {
				<-p.ready
			}
			size, err := p.socket.ReadNow(buffer)
			if got = append(got, buffer[:size]...); errors.Is(err, io.EOF) {
				break
			} else if err != nil && !errors.Is(err, poll.ErrEmpty) {
				t.Fatal(err)
			}
		}
		if !bytes.Equal(got, sent) {
			t.Errorf("got %d of %d bytes, or others", len(got), len(sent))
		}
	})
}

func TestReadAndWriteWaitAsThoseOfAnyConnectionDo(t *testing.T) {
	eachNetwork(t, func(t *testing.T, p pair) {
		sent := noise(12 << 20) // That is more than a socket's buffers hold.
		go func() { _, _ = io.Copy(p.client, p.client) }()
		go func() { _, _ = p.socket.Write(sent) }()
		got := make([]byte, len(sent))
		if _, err := io.ReadFull(p.socket, got); err != nil || !bytes.Equal(got, sent) {
			t.Fatal("the echo differs:", err)
		}
		_ = p.socket.SetReadDeadline(time.Now().Add(time.Millisecond))
		if _, err := p.socket.Read(got); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Error("after a deadline:", err)
		}
		_ = p.socket.SetReadDeadline(time.Time{})
		go p.socket.Close()
		if _, err := p.socket.Read(got); !errors.Is(err, net.ErrClosed) {
			t.Error("after Close:", err)
		}
	})
}

func TestAWatcherStartsOnlyOnceInputComes(t *testing.T) {
	eachNetwork(t, func(t *testing.T, p pair) {
		got := make(chan byte)
		p.socket.AfterInput(func() {
			var first [1]byte
			must(p.socket.Read(first[:]))
			got <- first[0]
		})
		must(p.client.Write([]byte("x")))
		if first := <-got; first != 'x' || p.socket.Unwatch() {
			t.Errorf("got %q, or the watcher is still set", first)
		}
	})
}
