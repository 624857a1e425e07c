package node

import (
	"fmt"

	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/process/metrics"
	"github.com/holdfast-kv/holdfast/internal/store/bookmarks"
	"github.com/holdfast-kv/holdfast/internal/store/tokens"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

// tokensField is the auxiliary field of a snapshot that holds tokens of HOLDFAST ONCE. It comes as often as they need.
const tokensField = "holdfast-tokens-1"

// saveTokens comes at a snapshot's point.
func (d *dataSet) saveTokens(extras *rdb.Extras) {
	extras.Series = append(extras.Series, rdb.Series{Name: tokensField, Texts: tokens.Pages(d.engine.ViewTokens(nil))})
}

// loadTokens returns the store that a load with these options fills.
func (d *dataSet) loadTokens(options *rdb.Options) *tokens.Store {
	loaded := new(tokens.Store)
	options.Series = map[string]func([]byte) error{tokensField: func(page []byte) error {
		records, err := tokens.ReadPage(page)
		if err != nil {
			return fmt.Errorf("%s: %w", tokensField, err)
		}
		for _, r := range records {
			_ = d.engine.ReplayToken(loaded, r) // ReadPage has checked it.
		}
		return nil
	}}
	return loaded
}

// applyMemo gives a memo of the log to whatever it is for.
func (d *dataSet) applyMemo(memo []byte) error {
	if timeline.IsStamp(memo) || timeline.IsHolding(memo) {
		return d.engine.Stamper.Replay(memo)
	}
	if tokens.IsRecord(memo) {
		return d.engine.ReplayToken(&d.engine.Tokens, memo)
	}
	if bookmarks.IsRecord(memo) {
		return d.engine.Bookmarks.Apply(memo)
	}
	return d.engine.Receipts.Apply(memo)
}

func (o *observer) collectMemos(s *metrics.Scrape) {
	e := o.engine
	count, bytes := e.Tokens.Size()
	s.Gauge("once_tokens", "Tokens of HOLDFAST ONCE that are kept.", count)
	s.Gauge("once_memory_bytes", "Memory of those tokens and their replies.", bytes)
	s.Gauge("once_memory_max_bytes", "The once-max-memory in force.", o.settings.Get().OnceMemoryLimit())
	s.Counter("once_repeats_total", "Calls of HOLDFAST ONCE whose command had run already.", e.TokenCounts.Repeats.Load())
	s.Counter("once_refused_total", "Calls of HOLDFAST ONCE that were refused because of once-max-memory.", e.TokenCounts.Refused.Load())
	accounts, receipts, bytes := e.Receipts.Size()
	s.Gauge("receipt_accounts", "Accounts that proxies have at this shard.", int64(accounts))
	s.Gauge("receipts", "Receipts that those proxies have not yet released.", int64(receipts))
	s.Gauge("receipts_bytes", "The size of the replies in those receipts.", bytes)
	o.collectReservations(s)
}
