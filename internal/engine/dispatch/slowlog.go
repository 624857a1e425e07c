package dispatch

import (
	"fmt"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/stats"
)

const redacted = "(redacted)"

// observeDuration records a command that was slow.
func (c *Call) observeDuration(duration time.Duration) {
	settings := c.settings
	if threshold := settings.SlowlogLogSlowerThan; duration >= threshold && threshold >= 0 {
		c.logIn(&c.engine.SlowLog, duration.Microseconds(), settings.SlowlogMaxLen, settings)
	}
	if settings.LatencyMonitorThreshold > 0 {
		event := "command"
		if c.Spec.Flags.Has(Fast) {
			event = "fast-command"
		}
		c.engine.Spikes.Add(event, duration, settings.LatencyMonitorThreshold)
	}
}

func (c *Call) logIn(log *stats.CommandLog, cost int64, maxEntries int, settings *config.Node) {
	if !c.Spec.Flags.Has(SkipSlowlog) {
		log.Add(stats.LoggedCommand{
			At: time.Now(), Cost: cost, Args: c.shortenedArgs(settings.SlowlogEntryMaxArgs, settings.SlowlogEntryMaxStringLen),
			ClientAddress: c.client.address(), ClientName: c.client.profile.Name,
		}, maxEntries)
	}
}

func (cl *Client) address() string {
	if cl.Conn == nil {
		return "master"
	}
	return cl.Conn.RemoteAddr().String()
}

func (f *frame) shownArg(index int) []byte {
	if f.Spec.Secret != nil && f.Spec.Secret(f.Args, index) {
		return []byte(redacted)
	}
	return f.Args[index]
}

func (f *frame) shortenedArgs(maxArgs, maxArgBytes int) []string {
	args := make([]string, min(len(f.Args), maxArgs))
	for i := range args {
		arg := f.shownArg(i)
		args[i] = stats.Shortened(arg[:min(len(arg), maxArgBytes)], len(arg))
	}
	if len(f.Args) > maxArgs {
		args[maxArgs-1] = fmt.Sprintf("... (%d more arguments)", len(f.Args)-maxArgs+1)
	}
	return args
}
