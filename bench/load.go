package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"net"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// load adds data.
func (s *server) load(ctx context.Context, data fill) error {
	return s.pipe(ctx, data.count, func(batch *resp.Writer, i int) {
		words := data.command(i)
		batch.Array(len(words))
		for _, word := range words {
			text, isText := word.(string)
			if !isText {
				text = fmt.Sprint(word)
			}
			batch.BulkString(text)
		}
	})
}

// pipe sends count commands in pipelines, and makes each while the server runs the one before.
// It uses no client library, which would take most of the time.
func (s *server) pipe(ctx context.Context, count int, write func(batch *resp.Writer, i int)) error {
	const batchBytes = 16 << 10
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.addr())
	if err != nil {
		return err
	}
	defer conn.Close()
	var batch resp.Writer
	replies, made, sent := bufio.NewReader(conn), 0, 0
	for i := range count {
		write(&batch, i)
		if made++; len(batch.Buffer) < batchBytes && i < count-1 {
			continue
		}
		if err := cmp.Or(skipReplies(replies, sent), ctx.Err()); err != nil {
			return err
		}
		if _, err := conn.Write(batch.Buffer); err != nil {
			return err
		}
		batch.Buffer, made, sent = batch.Buffer[:0], 0, made
	}
	return skipReplies(replies, sent)
}

// skipReplies reads so many replies, each a line or a string without line breaks.
func skipReplies(replies *bufio.Reader, count int) error {
	for count > 0 {
		switch line, err := replies.ReadSlice('\n'); {
		case err != nil:
			return err
		case line[0] == '-':
			return fmt.Errorf("the server answered %q", line)
		case line[0] != '$':
			count--
		}
	}
	return nil
}
