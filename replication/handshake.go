package replication

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/writelog/psync"
)

// connect introduces the replica to its master, and returns the reply to its PSYNC.
func (s *session) connect(ctx context.Context) (start psync.Start, err error) {
	request := s.r.request()
	s.spoolBytes = request.spoolBytes()
	if s.master.managed() {
		dialCtx, cancel := context.WithTimeout(ctx, s.master.DownAfter)
		defer cancel()
		s.conn, err = s.dialMember(dialCtx, logStream, hello{Request: request, Databases: s.r.settings().ClusterDatabases})
	} else {
		dialCtx, cancel := context.WithTimeout(ctx, s.r.settings().ReplTimeout)
		defer cancel()
		s.conn, err = s.r.config.Dialer.DialServer(dialCtx, s.master.Addr, s.r.settings().TLS.Replication)
	}
	if err != nil {
		return start, err
	}
	context.AfterFunc(ctx, func() { _ = s.conn.Close() })
	s.follower = psync.NewFollower(bufio.NewReader(s), s.conn)
	if s.master.managed() {
		return s.follower.ReadStart()
	}
	if err := s.logIn(); err != nil {
		return start, err
	}
	return s.follower.Sync(psync.Request{
		Host: request.Host, Port: request.Port, Capabilities: request.Capabilities,
		ID: request.ID, Offset: request.Offset, Failover: s.master.Failover && s.downSince.IsZero(),
	})
}

func (s *session) logIn() error {
	settings := s.r.settings()
	reply, err := s.follower.Call("PING")
	if err != nil {
		return err
	}
	if settings.MasterAuth == "" {
		if strings.HasPrefix(reply, "-NOAUTH") {
			return errors.New("the master wants a password: set masterauth")
		}
		return nil
	}
	auth := []string{"AUTH", settings.MasterAuth}
	if settings.MasterUser != "" {
		auth = []string{"AUTH", settings.MasterUser, settings.MasterAuth}
	}
	if reply, err = s.follower.Call(auth...); err == nil && reply != "+OK" {
		err = fmt.Errorf("the master refused masterauth: %q", reply)
	}
	return err
}
