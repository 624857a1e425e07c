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

func (c *Call) shownArg(index int) []byte {
	if c.engine.Table.isSecret(c.Spec, c.Args, index) {
		return []byte(redacted)
	}
	return c.Args[index]
}

func (t *Table) isSecret(spec *Spec, args [][]byte, index int) bool {
	if at := spec.Quotes; at > 0 && index > at {
		// A renamed command stands there by its new name before the handler has run, and by its own after.
		args, index = args[at:], index-at
		return t.Resolve(args).hides(args, index) || t.lookupOffered(args[0]).narrow(args).hides(args, index)
	}
	return spec.hides(args, index)
}

func (s *Spec) hides(args [][]byte, index int) bool {
	return s != nil && s.Secret != nil && (!s.Accepts(len(args)) || s.Secret(args, index))
}

func (c *Call) shortenedArgs(maxArgs, maxArgBytes int) []string {
	args := make([]string, min(len(c.Args), maxArgs))
	for i := range args {
		arg := c.shownArg(i)
		args[i] = stats.Shortened(arg[:min(len(arg), maxArgBytes)], len(arg))
	}
	if len(c.Args) > maxArgs {
		args[maxArgs-1] = fmt.Sprintf("... (%d more arguments)", len(c.Args)-maxArgs+1)
	}
	return args
}
