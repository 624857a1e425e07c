package sentinel

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/process/daemon"
)

var errNoSentinels = errors.New("sentinels is not set: list the whole quorum, this sentinel included, as in --sentinels a:26379,b:26379,c:26379")

// inheritedQuorum returns the sentinels that a Redis Sentinel knew of, and this one. A file
// that names none makes a quorum of one only if that Sentinel ran, and decided, alone.
// Otherwise each of several sentinels would found a quorum of its own.
func inheritedQuorum(settings *config.Sentinel) ([]string, error) {
	peers := settings.Inherited.Peers
	if len(peers) == 0 && (!settings.Inherited.Rewritten || settings.Quorum != 1) {
		return nil, errNoSentinels
	}
	host, port := daemon.Announced(&settings.Common)
	if host == "" && len(peers) > 0 {
		// This sends nothing. It finds the address by which that peer knows this machine.
		if route, err := net.Dial("udp", peers[0]); err == nil {
			host = route.LocalAddr().(*net.UDPAddr).IP.String()
			route.Close()
		}
	}
	if host == "" {
		return nil, errNoSentinels
	}
	self := net.JoinHostPort(host, strconv.Itoa(port))
	if far := slices.IndexFunc(peers, func(peer string) bool { return !isLoopback(peer) }); far >= 0 && !settings.BindIsGiven {
		return nil, fmt.Errorf("the known sentinel %s could not reach this one, which listens on loopback only: set bind and cluster-secret", peers[far])
	}
	all := append(slices.Clone(peers), self)
	slices.Sort(all)
	return slices.Compact(all), nil
}

func isLoopback(addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}
