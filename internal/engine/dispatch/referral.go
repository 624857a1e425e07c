package dispatch

import (
	"errors"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// A Referral is a MOVED, an ASK or a REDIRECT, before it is worded for one client.
type Referral struct {
	// Prefix is what comes before the address.
	Prefix string
	To     *topology.Node
}

func (r Referral) Error() string { return r.seenFrom(topology.Viewpoint{}).Error() }

// seenFrom puts no brackets around IPv6, because clients split the address at its last colon.
func (r Referral) seenFrom(v topology.Viewpoint) error {
	return resp.Errorf("%s %s:%d", r.Prefix, v.Endpoint(r.To), v.Port(r.To))
}

// Viewpoint returns what decides which addresses the client is given.
func (cl *Client) Viewpoint() topology.Viewpoint {
	v := topology.Viewpoint{TLS: cl.Conn.IsTLS(), IPv6: cl.Conn.IsIPv6()}
	if settings := cl.engine.Settings.Get(); settings.ClusterEnabled {
		v.Prefer = settings.PreferredEndpoint
	}
	return v
}

// onOwnPort sends a client to an address of the kind that it came to.
func (cl *Client) onOwnPort(err error) error {
	if referral, ok := errors.AsType[Referral](err); ok {
		return referral.seenFrom(cl.Viewpoint())
	}
	return err
}
