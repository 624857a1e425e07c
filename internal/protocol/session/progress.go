package session

const (
	// maxAnswerBytes ends a frame, so that a pipeline of large replies goes at its client's pace.
	maxAnswerBytes = 256 << 10
	// maxCoveredBytes is how much of earlier replies a write's receipt takes. After more, the write
	// waits for the next frame, which shows that they have arrived.
	maxCoveredBytes = 16 << 10
	// A receipt of up to smallReceiptBytes is always kept. Larger ones are kept up to
	// maxReceiptBytes each, and maxLargeBytes in all.
	smallReceiptBytes = 32 << 10
	maxReceiptBytes   = 8 << 20
	maxLargeBytes     = 64 << 20
)

// A Progress follows one frame on a master. Its driver gathers the replies in one buffer.
type Progress struct {
	account Account
	answer  Message
	stopped bool
	// covered is how much of the replies is in receipts. signed says that the running command has one.
	covered int
	signed  bool
	// owedCount and owedBytes say how far the receipt must reach that Owe has put off, if any.
	owedCount, owedBytes int
}

// Begin starts on a Run.
func (p *Progress) Begin(account Account, run *Message) {
	*p = Progress{account: account, answer: Message{Kind: Answer, Session: run.Session, Frame: run.Frame}}
}

// Count returns how many commands have run.
func (p *Progress) Count() int { return p.answer.Count }

// Admits reports whether the next command may start, after so many bytes of replies.
func (p *Progress) Admits(mayWrite bool, replyBytes int) bool {
	if replyBytes > maxAnswerBytes || mayWrite && replyBytes > maxCoveredBytes {
		p.stopped = true
	}
	return !p.stopped
}

// Refuse says that the running command has had no effect and no reply. None after it may run either,
// or it would overtake this one.
func (p *Progress) Refuse(refusal Message) {
	p.stopped = true
	p.answer.Outcome, p.answer.Slot, p.answer.Body = refusal.Outcome, refusal.Slot, refusal.Body
}

// Stop ends the frame after the last command that Ran was told of.
func (p *Progress) Stop() { p.stopped = true }

// Stopped reports whether the frame is over.
func (p *Progress) Stopped() bool { return p.stopped }

// Sign appends the receipt of the running command, which has had an effect, and applies it to the
// ledger. The two must reach the log as one. earlier is the frame's replies so far: a read among
// them would give another if it ran again. state is empty unless it has changed since the last receipt.
func (p *Progress) Sign(to Record, ledger *Ledger, earlier, reply []byte, state State) Record {
	start, session, size := len(to), uint32(p.answer.Session), len(earlier)+len(reply)
	if size > maxReceiptBytes || size > smallReceiptBytes && ledger.largeBytes.Load()+int64(size) > maxLargeBytes {
		to = appendVoid(to, p.account, session, p.answer.Frame)
	} else {
		to = appendReceipt(to, p.account, session, p.answer.Frame, p.answer.Count+1, state)
		to = append(append(to, earlier[p.covered:]...), reply...)
	}
	p.signed = true
	_ = ledger.Apply(to[start:]) // It is well formed.
	return to
}

// Owe puts off the receipt of the running command, whose reply ends so far into the replies. Several
// writes then share one. None of them may reach the log before it, and Settle must come before any Sign.
func (p *Progress) Owe(replyBytes int) { p.owedCount, p.owedBytes = p.answer.Count+1, replyBytes }

// Owes reports whether Settle is due.
func (p *Progress) Owes() bool { return p.owedCount > 0 }

// Settle is Sign for the writes that owe a receipt. Their replies must be short.
func (p *Progress) Settle(to Record, ledger *Ledger, replies []byte, state State) Record {
	start := len(to)
	to = append(appendReceipt(to, p.account, uint32(p.answer.Session), p.answer.Frame, p.owedCount, state), replies[p.covered:p.owedBytes]...)
	p.covered, p.owedCount = p.owedBytes, 0
	_ = ledger.Apply(to[start:]) // It is well formed.
	return to
}

// Ran follows each command that Admits let start.
func (p *Progress) Ran(replyBytes int) {
	if p.stopped {
		return
	}
	if p.answer.Count++; p.signed {
		p.covered, p.signed = replyBytes, false
	}
}

// Answer ends the frame. state is empty unless the frame has changed it.
func (p *Progress) Answer(replies []byte, state State) *Message {
	if p.answer.Note = state; p.answer.Count > 0 || len(replies) > 0 {
		p.answer.Body = replies
	}
	return &p.answer
}
