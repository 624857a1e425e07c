// Package control carries everything that nodes, sentinels and the CLI say to
// each other apart from RESP: calls, and named streams such as Raft and gossip.
// All of it shares one TCP port, the client port plus topology.BusOffset. Every address
// in this package's API is a client address; the offset is added here, unless the
// address names another port after an @.
//
// The files *_calls.go declare the calls. Their requests, replies and errors are in
// package message, and so are the fields and codes that their comments name.
//
// A connection opens with a handshake in which both sides prove that they know
// the cluster secret. What follows is encrypted if either side requires TLS.
package control

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

const (
	// format versions the handshake and the messages. Added fields and calls
	// leave it alone: unknown fields are ignored and unknown calls refused.
	format = 1

	maxMessageBytes = 64 << 20
)

// A Stream names a kind of connection.
type Stream string

// The streams of the control plane. A node may register others.
const (
	StreamRaft   Stream = "raft"
	StreamGossip Stream = "gossip"
	streamCalls  Stream = "calls"
)

type (
	request struct {
		Call string          `json:"call"`
		Body json.RawMessage `json:"body"`
	}
	response struct {
		Error *message.Error  `json:"error,omitempty"`
		Body  json.RawMessage `json:"body,omitempty"`
	}
)

// writeFrame sends a 32-bit big-endian length and that much JSON.
func writeFrame(w io.Writer, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	frame := binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(body)), uint32(len(body)))
	_, err = w.Write(append(frame, body...))
	return err
}

// readFrame reads nothing past the frame, so the connection can be handed on.
func readFrame(r io.Reader, limit uint32, value any) error {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > limit {
		return fmt.Errorf("not a Holdfast peer: it announced a message of %d bytes, and the limit is %d", size, limit)
	}
	body, err := io.ReadAll(io.LimitReader(r, int64(size)))
	if err != nil {
		return err
	}
	if len(body) < int(size) {
		return io.ErrUnexpectedEOF
	}
	return json.Unmarshal(body, value)
}

// BusAddr returns the control address that belongs to a client address, which may name its port after an @.
func BusAddr(addr string) (string, error) {
	addr, busPort, named := strings.Cut(addr, "@")
	host, portText, err := net.SplitHostPort(addr)
	if err != nil {
		return "", err
	}
	if named {
		return net.JoinHostPort(host, busPort), nil
	}
	port, err := strconv.Atoi(portText)
	if err != nil || port < 1 || port+topology.BusOffset > 65535 {
		return "", fmt.Errorf("address %s: the port must be from 1 to %d, because port + %d is used too", addr, 65535-topology.BusOffset, topology.BusOffset)
	}
	return net.JoinHostPort(host, strconv.Itoa(port+topology.BusOffset)), nil
}
