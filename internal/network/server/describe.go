package server

import (
	"net"

	"github.com/holdfast-kv/holdfast/internal/network/credentials"
)

// Listening returns the addresses that the server listens on, with TLS or without.
func (s *Server) Listening(isTLS bool) (addresses []net.Addr) {
	for _, listener := range s.listeners {
		if listener.isTLS == isTLS {
			addresses = append(addresses, listener.Addr())
		}
	}
	return addresses
}

// Credentials returns the present ones.
func (s *Server) Credentials() *credentials.Set { return s.options.Credentials.Get() }
