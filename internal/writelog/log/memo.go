package log

import "strconv"

// A memo is what the log holds besides the data, such as a receipt. It travels as the argument of
// a PING, which Redis and Valkey pass over. One that binds belongs to the entries after it, each
// a command or a transaction, and no reader takes one without the others.

const (
	// memoMark starts a memo of format 1. The next byte says how many entries it binds: none, one, or from `b` for two on.
	memoMark            = "H1"
	boundMemo, freeMemo = '+', '.'
	memoHeadBytes       = len(memoMark) + 1
)

// AppendMemo appends the command that carries a memo.
func AppendMemo(to, memo []byte, binds bool) []byte {
	if binds {
		return appendMemo(to, memo, boundMemo)
	}
	return appendMemo(to, memo, freeMemo)
}

// AppendSharedMemo is AppendMemo for one that binds from 1 to 26 entries.
func AppendSharedMemo(to, memo []byte, entries int) []byte {
	if entries == 1 {
		return appendMemo(to, memo, boundMemo)
	}
	return appendMemo(to, memo, byte('a'+entries-1))
}

func appendMemo(to, memo []byte, binding byte) []byte {
	to = strconv.AppendInt(append(to, "*2\r\n$4\r\nPING\r\n$"...), int64(memoHeadBytes+len(memo)), 10)
	to = append(append(to, "\r\n"+memoMark...), binding)
	return append(append(to, memo...), '\r', '\n')
}

// MemoIn returns the memo that a command of two words carries, or nil, and how many entries that binds.
func MemoIn(name, arg []byte) (memo []byte, entries int) {
	if string(name) != "PING" || len(arg) <= memoHeadBytes || string(arg[:len(memoMark)]) != memoMark {
		return nil, 0
	}
	if binding := arg[len(memoMark)]; binding == boundMemo {
		entries = 1
	} else if 'b' <= binding && binding <= 'z' {
		entries = int(binding-'a') + 1
	}
	return arg[memoHeadBytes:], entries
}

// MemoOf is MemoIn for any command.
func MemoOf(args [][]byte) (memo []byte, binds bool) {
	if len(args) != 2 {
		return nil, false
	}
	memo, entries := MemoIn(args[0], args[1])
	return memo, entries > 0
}
