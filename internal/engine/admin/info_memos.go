package admin

import "github.com/holdfast-kv/holdfast/internal/base/clock"

// describeMemos adds the tokens of HOLDFAST ONCE, and the receipts and reservations of proxies' sessions.
func describeMemos(c *Call, info *Info) {
	e := c.Engine
	count, bytes := e.Tokens.Size()
	info.Add("holdfast_once_tokens", count)
	info.Add("holdfast_once_memory", bytes)
	info.Add("holdfast_once_max_memory", c.Settings().OnceMemoryLimit())
	info.Add("holdfast_once_repeats", e.TokenCounts.Repeats.Load())
	info.Add("holdfast_once_refused", e.TokenCounts.Refused.Load())
	accounts, receipts, bytes := e.Receipts.Size()
	info.Add("holdfast_receipt_accounts", accounts)
	info.Add("holdfast_receipts", receipts)
	info.Add("holdfast_receipts_memory", bytes)
	census := e.Receipts.Reservations.Census(clock.Now())
	info.Add("holdfast_reservations", census.Reservations)
	info.Add("holdfast_decisions", census.Decisions)
	info.Add("holdfast_reservation_waiters", census.Waiting)
	info.Add("holdfast_oldest_reservation_ms", census.Oldest.Milliseconds())
}
