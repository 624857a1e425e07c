package dispatch

// Proxied reports whether the client came through a proxy, and so takes its group for one standalone server.
func (c *Call) Proxied() bool { return c.client.origin == fromConnection && c.client.proxied }
