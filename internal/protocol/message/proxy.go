package message

import "time"

const (
	// ProxyReportInterval is how often a proxy reports to each sentinel.
	ProxyReportInterval = time.Second
	// MaxProxyTextBytes bounds all the text of a ProxyReport together.
	MaxProxyTextBytes = 2048
)

// A ProxyState is one word for a proxy.
type ProxyState string

// A proxy reports the first four. The last is a sentinel's word for one that has gone silent.
const (
	ProxyReady    ProxyState = "ready"
	ProxyNotReady ProxyState = "not-ready"
	ProxyDraining ProxyState = "draining"
	ProxyStopped  ProxyState = "stopped"
	ProxyDown     ProxyState = "down"
)

// ProxyReport is the request of control.ReportProxy.
type ProxyReport struct {
	Group string `json:"group"`
	ProxyStatus
}

// ProxyStatus is what a proxy says of itself. It is part of the output of status --json.
type ProxyStatus struct {
	// ID is new for each run.
	ID string `json:"id"`
	// Addr is host:port, or the path of a Unix socket. A proxy that binds every interface
	// leaves the host out, and the sentinel puts in the one from which the report came.
	Addr     string     `json:"address"`
	Hostname string     `json:"hostname"`
	Version  string     `json:"version"`
	State    ProxyState `json:"state"`
	Problem  string     `json:"problem,omitempty"`
	Clients  int        `json:"clients"`
	// HeldClients are those whose commands wait for a master.
	HeldClients  int64 `json:"held_clients"`
	LinkedShards int   `json:"linked_shards"`
}
