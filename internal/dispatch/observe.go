package dispatch

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/quoted"
	"github.com/holdfast-kv/holdfast/internal/resp"
	"github.com/holdfast-kv/holdfast/internal/server"
	"github.com/holdfast-kv/holdfast/internal/stats"
)

const (
	// The slow log shortens a command to this many arguments of this many bytes.
	maxSlowArgs     = 32
	maxSlowArgBytes = 128

	redacted = "(redacted)"
)

// observeDuration records a command that was slow.
func (c *Call) observeDuration(duration time.Duration) {
	settings := c.settings
	if threshold := settings.SlowlogLogSlowerThan; duration >= threshold && threshold >= 0 && !c.Spec.Flags.Has(SkipSlowlog) {
		c.Engine.SlowLog.Add(stats.SlowCommand{
			At: time.Now(), Duration: duration, Args: c.shortenedArgs(),
			ClientAddress: c.Client.address(), ClientName: c.Client.profile.Name,
		}, settings.SlowlogMaxLen)
	}
	if settings.LatencyMonitorThreshold > 0 {
		event := "command"
		if c.Spec.Flags.Has(Fast) {
			event = "fast-command"
		}
		c.Engine.Spikes.Add(event, duration, settings.LatencyMonitorThreshold)
	}
}

func (cl *Client) address() string {
	if cl.Conn == nil {
		return "master"
	}
	return cl.Conn.RemoteAddr().String()
}

func (c *Call) shownArg(index int) []byte {
	if c.Spec.Secret != nil && c.Spec.Secret(c.Args, index) {
		return []byte(redacted)
	}
	return c.Args[index]
}

func (c *Call) shortenedArgs() []string {
	args := make([]string, min(len(c.Args), maxSlowArgs))
	for i := range args {
		arg := c.shownArg(i)
		if args[i] = string(arg[:min(len(arg), maxSlowArgBytes)]); len(arg) > maxSlowArgBytes {
			args[i] += fmt.Sprintf("... (%d more bytes)", len(arg)-maxSlowArgBytes)
		}
	}
	if len(c.Args) > maxSlowArgs {
		args[maxSlowArgs-1] = fmt.Sprintf("... (%d more arguments)", len(c.Args)-maxSlowArgs+1)
	}
	return args
}

// Monitor starts or stops showing the client every command.
func (cl *Client) Monitor(on bool) {
	if cl.profile.Monitor == on {
		return
	}
	cl.Update(func(p *Profile) { p.Monitor = on })
	cl.Conn.SetListening(on)
	e := cl.engine
	e.clientsMu.Lock()
	defer e.clientsMu.Unlock()
	var monitors []*Client
	if old := e.monitors.Load(); old != nil {
		monitors = slices.DeleteFunc(slices.Clone(*old), func(other *Client) bool { return other == cl })
	}
	if on {
		monitors = append(monitors, cl)
	}
	if len(monitors) == 0 {
		e.monitors.Store(nil)
	} else {
		e.monitors.Store(&monitors)
	}
}

// run calls the handler and shows the command to monitors: a script before the
// commands that it runs, and a transaction after its own.
func (c *Call) run() error {
	if c.Engine.monitors.Load() == nil || c.Client.blockedOn != nil {
		return c.Spec.Run(c)
	}
	if c.Spec.Flags.Has(RunsQueue) {
		defer c.showMonitors()
	} else {
		c.showMonitors()
	}
	return c.Spec.Run(c)
}

func (c *Call) showMonitors() {
	monitors := c.Engine.monitors.Load()
	if monitors == nil || c.Spec.Flags.Has(Admin) || c.Spec.Flags.Has(SkipMonitor) && !c.Spec.Flags.Has(Scripting) {
		return
	}
	source, now := c.Client.address(), time.Now()
	if c.script != nil {
		source = "lua"
	}
	var line strings.Builder
	fmt.Fprintf(&line, "%d.%06d [%d %s]", now.Unix(), now.Nanosecond()/1000, c.DB(), source)
	for i := range c.Args {
		line.WriteString(" " + quoted.Quote(string(c.shownArg(i))))
	}
	for _, monitor := range *monitors {
		monitor.Conn.Push(server.Hold{}, func(w *resp.Writer) { w.Status(line.String()) })
	}
}
