package dispatch

// Capabilities returns the letters of what the client has declared with CLIENT CAPA.
func (p Profile) Capabilities() string {
	if p.FollowsRedirects {
		return "r"
	}
	return ""
}

// sendToMaster is route outside a cluster, for a client that follows redirections.
func (cl *Client) sendToMaster(d *demand, state *State) error {
	// During FAILOVER the successor may still be a replica, and send the client back. A write
	// therefore waits for the pause to end, unless it is blocked and so has to end now.
	if state.ToMaster == nil || state.Paused && cl.blockedOn == nil {
		return nil
	}
	if d.flags.Has(Write) || d.flags.Has(ReadOnly) && !cl.profile.ReadsReplica {
		return cl.onOwnPort(state.ToMaster)
	}
	return nil
}
