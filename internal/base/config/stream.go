package config

import "strconv"

// A Retention says which of a producer's messages a stream remembers for XADD IDMP.
type Retention struct{ Seconds, Messages int }

// DefaultRetention is Redis's too. MaxRetention holds the upper bounds; the lower ones are 1.
var (
	DefaultRetention = Retention{Seconds: 100, Messages: 100}
	MaxRetention     = Retention{Seconds: 86_400, Messages: 10_000}
)

// IsValid reports whether both numbers are within their bounds.
func (r Retention) IsValid() bool {
	return min(r.Seconds, r.Messages) >= 1 && r.Seconds <= MaxRetention.Seconds && r.Messages <= MaxRetention.Messages
}

func (r *Retention) table() table {
	return table{
		{name: "stream-idmp-duration", value: integer(&r.Seconds, 1, MaxRetention.Seconds), initial: strconv.Itoa(DefaultRetention.Seconds),
			help: "For how many seconds a stream remembers a message of XADD IDMP, unless XCFGSET says otherwise."},
		{name: "stream-idmp-maxsize", value: integer(&r.Messages, 1, MaxRetention.Messages), initial: strconv.Itoa(DefaultRetention.Messages),
			help: "How many messages of each producer a stream remembers, unless XCFGSET says otherwise."},
	}
}
