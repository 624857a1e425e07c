package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

const peakHeading = `| Work | Target | Peak ratio (spread) | Growth of the peak, MB |
|---|---|---|---|
`

const (
	peakTarget     = "≤ 1.5"
	largeValueSize = 100 << 20
)

var (
	largeValueRow = row{name: "Peak: SET and GET of 100 MB", target: peakTarget}
	durableRow    = row{name: "Peak: the same with appendfsync always", target: peakTarget, appendFsync: "always"}
	unreadRow     = row{name: "Peak: a million unread replies", target: peakTarget, fill: stringsOf(1000, value)}
	trackingRow   = row{name: "Peak: tracking a million keys", target: peakTarget, fill: stringKeys}
)

// peak measures how far some work on one connection raises the resident set, at its highest.
func peak(work func(net.Conn) error) measure {
	return func(ctx context.Context, p plan, r row, servers [2]*server) (string, error) {
		var megabytes [2][]float64
		err := p.inFreshRounds(ctx, r, servers, min(p.rounds, memoryRounds), func(side int, s *server) error {
			bytes, err := s.peakGrowth(ctx, r, work)
			megabytes[side] = append(megabytes[side], float64(bytes)/(1<<20))
			return err
		})
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("%s | %.0f / %.0f", r.verdict(ratiosOf(megabytes[0], megabytes[1])), median(megabytes[0]), median(megabytes[1])), nil
	}
}

func (s *server) peakGrowth(ctx context.Context, r row, work func(net.Conn) error) (int, error) {
	if err := errors.Join(s.load(ctx, r.fill), s.append(ctx, r.appendFsync)); err != nil {
		return 0, err
	}
	conn, err := net.Dial("tcp", s.addr())
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(reshardPatience)) // If this fails, so does the work.
	time.Sleep(settleTime)
	// This makes the kernel count the peak from now on.
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", s.pid), []byte("5"), 0); err != nil {
		return 0, err
	}
	before, err := s.residentBytes()
	if err == nil {
		err = work(conn)
	}
	peak, readErr := peakBytes(s.pid)
	return peak - before, errors.Join(err, readErr)
}

// peakBytes returns the most that a process has had resident.
func peakBytes(pid int) (int, error) {
	status, readErr := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int
	_, scanErr := fmt.Sscan(line, &kilobytes)
	return kilobytes << 10, errors.Join(readErr, scanErr)
}

// exchange sends commands, and only then reads as many replies, none of which may be an error or null.
func exchange(conn net.Conn, count int, command func(i int) []string) error {
	var requests resp.Writer
	for i := range count {
		requests.BulkStrings(command(i)...)
	}
	if _, err := conn.Write(requests.Buffer); err != nil {
		return err
	}
	for replies := bufio.NewReader(conn); count > 0; count-- {
		line, err := replies.ReadString('\n')
		var size int64
		if _, notBulk := fmt.Sscanf(line, "$%d", &size); err == nil && notBulk == nil && size >= 0 {
			_, err = io.CopyN(io.Discard, replies, size+2)
		} else if err == nil && line != "+OK\r\n" {
			err = fmt.Errorf("a reply is %q", line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func send(conn net.Conn, words ...string) error {
	return exchange(conn, 1, func(int) []string { return words })
}

func setAndGetLargeValue(conn net.Conn) error {
	if err := send(conn, "SET", "large", strings.Repeat("v", largeValueSize)); err != nil {
		return err
	}
	return send(conn, "GET", "large")
}

func leaveRepliesUnread(conn net.Conn) error {
	return exchange(conn, keyCount, func(i int) []string { return []string{"GET", numbered("key:", i%unreadRow.fill.count)} })
}

func trackEveryKey(conn net.Conn) error {
	const batch = 1000
	err := send(conn, "CLIENT", "TRACKING", "ON")
	for first := 0; first < keyCount && err == nil; first += batch {
		err = exchange(conn, batch, func(i int) []string { return []string{"GET", numbered("key:", first+i)} })
	}
	return err
}
