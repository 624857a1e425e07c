package server

// IsTLS reports whether the client came to tls-port.
func (c *Conn) IsTLS() bool { return c != nil && c.tls != nil }

// CertifiedNames returns the users that the client's certificate names, as tls-auth-clients-user reads it.
func (c *Conn) CertifiedNames() (names []string) {
	if c.Carried() {
		return c.carriage.certified
	}
	field := c.server.options.Settings().TLS.AuthClientsUser
	if c.tls == nil || field == "off" {
		return nil
	}
	chains := c.tls.session.ConnectionState().VerifiedChains
	if len(chains) == 0 {
		return nil
	}
	if field == "cn" {
		return []string{chains[0][0].Subject.CommonName}
	}
	for _, uri := range chains[0][0].URIs {
		names = append(names, uri.String())
	}
	return names
}

// openAfterHandshake is open, or closes a connection whose TLS fails.
func (c *Conn) openAfterHandshake() {
	err := c.tls.handshake()
	if err == nil {
		c.open()
		return
	}
	c.server.count(&c.server.stats.FailedHandshakes)
	c.server.complaints.Do(func() {
		c.server.options.Logger.Warn("a client's TLS handshake failed", "client", c.RemoteAddr(), "cause", err)
	})
	c.Close()
	c.server.forget(c)
}
