package log

import "strconv"

// A memo is what the log holds besides the data, such as a receipt. It travels as the argument of
// a PING, which Redis and Valkey pass over. One that binds belongs to the command or transaction
// after it, and no reader takes one without the other.

const (
	// memoMark starts a memo of format 1. The next byte says whether it binds.
	memoMark            = "H1"
	boundMemo, freeMemo = '+', '.'
	memoHeadBytes       = len(memoMark) + 1
)

// AppendMemo appends the command that carries a memo.
func AppendMemo(to, memo []byte, binds bool) []byte {
	binding := byte(freeMemo)
	if binds {
		binding = boundMemo
	}
	to = strconv.AppendInt(append(to, "*2\r\n$4\r\nPING\r\n$"...), int64(memoHeadBytes+len(memo)), 10)
	to = append(append(to, "\r\n"+memoMark...), binding)
	return append(append(to, memo...), '\r', '\n')
}

// MemoIn returns the memo that a command of two words carries, or nil.
func MemoIn(name, arg []byte) (memo []byte, binds bool) {
	if string(name) != "PING" || len(arg) <= memoHeadBytes || string(arg[:len(memoMark)]) != memoMark {
		return nil, false
	}
	return arg[memoHeadBytes:], arg[len(memoMark)] == boundMemo
}

// MemoOf is MemoIn for any command.
func MemoOf(args [][]byte) (memo []byte, binds bool) {
	if len(args) != 2 {
		return nil, false
	}
	return MemoIn(args[0], args[1])
}
