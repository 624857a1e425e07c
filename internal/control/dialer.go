package control

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"fmt"
	"net"
	"time"
)

// A Dialer opens connections to other processes.
type Dialer struct {
	// SourceIP is bind-source-addr, or empty to let the OS choose.
	SourceIP string
	// Secret is the cluster secret.
	Secret string
}

// DialTCP connects to exactly addr, with no handshake.
func (d Dialer) DialTCP(ctx context.Context, addr string) (net.Conn, error) {
	var dialer net.Dialer
	if d.SourceIP != "" {
		ip := net.ParseIP(d.SourceIP)
		if ip == nil {
			return nil, fmt.Errorf("bind-source-addr %q is not an IP address", d.SourceIP)
		}
		dialer.LocalAddr = &net.TCPAddr{IP: ip}
	}
	return dialer.DialContext(ctx, "tcp", addr)
}

// Dial opens a stream to the process whose client address is addr. Unless id is
// empty, it fails if the process there has another id; that also keeps out the
// nodes of other groups. The context bounds only the opening.
func (d Dialer) Dial(ctx context.Context, addr, id string, stream Stream) (net.Conn, error) {
	bus, err := BusAddr(addr)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn, err := d.DialTCP(ctx, bus)
	if err != nil {
		return nil, err
	}
	if err := within(ctx, conn, func() error { return d.greet(conn, id, stream) }); err != nil {
		_ = conn.Close()
		return nil, handshakeError{fmt.Errorf("%s: %w", addr, err)}
	}
	return conn, nil
}

// A handshakeError says that the peer never saw the request.
type handshakeError struct{ error }

func (e handshakeError) Unwrap() error { return e.error }

func (d Dialer) greet(conn net.Conn, id string, stream Stream) error {
	var c challenge
	if err := readFrame(conn, maxHandshakeBytes, &c); err != nil {
		return err
	}
	nonce := rand.Text()
	h := hello{Format: format, Stream: stream, To: id, Nonce: nonce, Proof: proof(d.Secret, "dialer", c.Nonce, nonce)}
	if err := writeFrame(conn, h); err != nil {
		return err
	}
	var w welcome
	if err := readFrame(conn, maxHandshakeBytes, &w); err != nil {
		return err
	}
	if w.Error != nil {
		return w.Error
	}
	if !hmac.Equal(w.Proof, proof(d.Secret, "listener", c.Nonce, nonce)) {
		return Errorf(Refused, "the peer does not know the cluster-secret")
	}
	return nil
}

// within interrupts exchange when ctx ends. After an error the connection is spoilt.
func within(ctx context.Context, conn net.Conn, exchange func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
	err := exchange()
	if !stop() {
		return ctx.Err()
	}
	return err
}
