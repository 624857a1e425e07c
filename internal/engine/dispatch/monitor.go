package dispatch

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/quoted"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/network/server"
)

// Monitor starts or stops showing the client every command.
func (cl *Client) Monitor(on bool) {
	if cl.profile.Monitor == on {
		return
	}
	cl.Update(func(p *Profile) { p.Monitor = on })
	cl.Conn.SetListening(on)
	cl.engine.monitors.set(cl, on)
}

// monitors are the clients that have sent MONITOR.
type monitors struct {
	// clients is replaced, never changed, under mu. It is nil while there are none.
	clients atomic.Pointer[[]*Client]
	mu      sync.Mutex
}

func (m *monitors) set(cl *Client, on bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var clients []*Client
	if old := m.clients.Load(); old != nil {
		clients = slices.DeleteFunc(slices.Clone(*old), func(other *Client) bool { return other == cl })
	}
	if on {
		clients = append(clients, cl)
	}
	if len(clients) == 0 {
		m.clients.Store(nil)
	} else {
		m.clients.Store(&clients)
	}
}

// run calls the handler. It shows monitors a script before the commands that it runs, and a
// transaction after its own. A RESET thus goes only to the monitors that are left.
func (m *monitors) run(c *Call) error {
	if c.wrapped() {
		return c.Spec.Run(c) // It comes here again if the inner command runs.
	} else if c.Spec.Flags.Has(Immediate) {
		defer m.show(c)
	} else {
		m.show(c)
	}
	return c.Spec.Run(c)
}

func (m *monitors) show(c *Call) {
	clients := m.clients.Load()
	if clients == nil || c.Spec.Flags.Has(Admin) || c.Spec.Flags.Has(SkipMonitor) && !c.Spec.Flags.Has(Scripting) {
		return
	}
	source, now := c.client.address(), time.Now()
	if c.script != nil {
		source = "lua"
	} else if path := c.client.Conn.UnixPath(); path != "" {
		source = "unix:" + path
	}
	var line strings.Builder
	fmt.Fprintf(&line, "%d.%06d [%d %s]", now.Unix(), now.Nanosecond()/1000, c.DB(), source)
	for i := range c.Args {
		line.WriteString(" " + quoted.Quote(string(c.shownArg(i))))
	}
	for _, monitor := range *clients {
		monitor.Conn.Push(server.Hold{}, func(w *resp.Writer) {
			if monitor.Conn.Listening() { // It may have sent RESET since the list was read.
				w.Status(line.String())
			}
		})
	}
}
