package dispatch_test

import (
	"fmt"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/testing/certtest"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/slots"
)

func TestEveryRedirectionNamesAPortOfTheClientsKind(t *testing.T) {
	files, tlsPort := certtest.New(t), fmt.Sprint(freeport.For(t))
	node := nodetest.Start(t, append(files.Flags(), "--port", fmt.Sprint(freeport.For(t)), "--tls-port", tlsPort)...)
	redirect := func(slots.Slot) error {
		return dispatch.Referral{Prefix: "MOVED 1", To: &topology.Node{Host: "h", Port: 1, TLSPort: 2}}
	}
	all := slots.SetOf(slots.Range{Last: slots.Count - 1})
	for port, dial := range map[string]func() *nodetest.Conn{
		"1": node.Dial,
		"2": func() *nodetest.Conn { return nodetest.DialTLS(t, "127.0.0.1:"+tlsPort, files.Client()) },
	} {
		node.Engine.SetState(dispatch.State{Slots: &all, Redirect: redirect})
		conn, blocked, queued, moved := dial(), dial(), dial(), "-MOVED 1 h:"+port
		blocked.Send("BLPOP k 0")
		queued.Expect("MULTI", "+OK")
		queued.Expect("SET k v", "+QUEUED")
		conn.Await("INFO clients", `...blocked_clients:1\r...`)

		node.Engine.SetState(dispatch.State{Slots: new(slots.Set), Redirect: redirect})
		blocked.Expect("", moved)
		queued.Expect("EXEC", moved)
		conn.Expect("GET k", moved)
		conn.Expect("MULTI", "+OK")
		conn.Expect("SET k v", moved)
	}
}
