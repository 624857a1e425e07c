package command

import (
	"math/bits"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/str"
)

type lcsOptions struct {
	length, indexes, withLengths bool
	minLength                    int64
}

func lcs(c *Call) error {
	var texts [2][]byte
	for i := range texts {
		v, err := c.Get(c.Args[1+i], keyspace.String)
		if err != nil {
			return resp.Error("ERR The specified keys must contain string values")
		}
		if v != nil {
			texts[i] = str.Bytes(v)
		}
	}
	o, err := parseLCSOptions(c.Args[3:])
	if err != nil {
		return err
	}
	// Redis's limit, though the table here takes a bit where Redis takes four bytes.
	if int64(len(texts[0])+1) > c.Settings().ProtoMaxBulkLen/4/int64(len(texts[1])+1) {
		return resp.Error("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len")
	}
	matches := commonRuns(texts[0], texts[1])
	var common []byte
	for _, m := range slices.Backward(matches) {
		common = append(common, texts[0][m.a:m.a+m.length]...)
	}
	switch {
	case o.indexes:
		o.replyMatches(c.Reply, matches, len(common))
	case o.length:
		c.Reply.Int(len(common))
	default:
		c.Reply.Bulk(common)
	}
	return nil
}

func parseLCSOptions(args [][]byte) (o lcsOptions, err error) {
	for rest := parse.Options(args); rest.More() && err == nil; {
		switch {
		case rest.Flag("LEN"):
			o.length = true
		case rest.Flag("IDX"):
			o.indexes = true
		case rest.Flag("WITHMATCHLEN"):
			o.withLengths = true
		case rest.With("MINMATCHLEN", 1):
			o.minLength, err = parse.Int(rest.Next())
		default:
			err = parse.ErrSyntax
		}
	}
	if err == nil && o.length && o.indexes {
		err = resp.Error("ERR If you want both the length and indexes, please just use IDX.")
	}
	return o, err
}

func (o lcsOptions) replyMatches(reply *resp.Writer, matches []commonRun, total int) {
	matches = slices.DeleteFunc(matches, func(m commonRun) bool { return int64(m.length) < o.minLength })
	reply.Map(2)
	reply.BulkString("matches")
	reply.Array(len(matches))
	for _, m := range matches {
		if o.withLengths {
			reply.Array(3)
		} else {
			reply.Array(2)
		}
		for _, start := range []int{m.a, m.b} {
			reply.Array(2)
			reply.Int(start)
			reply.Int(start + m.length - 1)
		}
		if o.withLengths {
			reply.Int(m.length)
		}
	}
	reply.BulkString("len")
	reply.Int(total)
}

// A commonRun is bytes that two strings share, at offsets a and b.
type commonRun struct{ a, b, length int }

// commonRuns returns the runs of a longest common subsequence, the last first.
func commonRuns(a, b []byte) []commonRun {
	if len(a) == 0 || len(b) == 0 {
		return nil
	}
	level := levelSteps(a, b)
	var runs []commonRun
	for i, j := len(a)-1, len(b)-1; i >= 0 && j >= 0; {
		switch {
		case a[i] == b[j]:
			length := 0
			for ; i >= 0 && j >= 0 && a[i] == b[j]; i, j = i-1, j-1 {
				length++
			}
			runs = append(runs, commonRun{i + 1, j + 1, length})
		case level[j/64*len(a)+i]>>(j%64)&1 == 0:
			i--
		default:
			j--
		}
	}
	return runs
}

// levelSteps returns a bit for each pair of prefixes, which is set if the last byte of b's adds
// nothing to what they have in common. It is the bit-parallel method of Crochemore and others:
// one addition takes 64 bytes of b, and each such strip has a word for each byte of a.
func levelSteps(a, b []byte) []uint64 {
	level := make([]uint64, (len(b)+63)/64*len(a))
	carries := make([]uint8, len(a))
	var places [256]uint64
	strip := level
	for part := range slices.Chunk(b, 64) {
		for j, letter := range part {
			places[letter] |= 1 << j
		}
		word := ^uint64(0)
		for i, letter := range a {
			matches := word & places[letter]
			sum, carry := bits.Add64(word, matches, uint64(carries[i]))
			word = sum | word&^matches
			strip[i], carries[i] = word, uint8(carry)
		}
		for _, letter := range part {
			places[letter] = 0
		}
		strip = strip[len(a):]
	}
	return level
}
