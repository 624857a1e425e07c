package admin

// describeMemos adds the tokens of HOLDFAST ONCE, and the receipts of proxies' sessions.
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
}
