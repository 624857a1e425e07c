package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/slots"
)

// A deployment is what surrounds the server that is measured. The zero deployment
// is a standalone server. All other processes share the load generator's core.
type deployment struct {
	// cluster makes the server the master of every slot.
	cluster bool
	// commitMode, if set, gives the server a replica. Valkey's is always async.
	commitMode string
	// ordinaryPages keeps a standalone Holdfast from huge pages, as Valkey always is.
	ordinaryPages bool
	// encrypted gives a standalone server a port for TLS.
	encrypted bool
	// peer, if set, is the program that stands in for valkey-server.
	peer string
}

func startHoldfast(ctx context.Context, binaries string, r row) (*server, error) {
	node := filepath.Join(binaries, "holdfast-node")
	if r.encrypted {
		return startWithTLS(ctx, node)
	}
	if r.ordinaryPages {
		return start(ctx, node, "--disable-thp", "yes")
	}
	if !r.cluster && r.commitMode == "" {
		return start(ctx, node)
	}
	sentinel, err := startSentinel(ctx, binaries)
	if err != nil {
		return sentinel, err
	}
	flags := []string{"--sentinels", sentinel.addr(), "--cluster-enabled", "yes"}
	if !r.cluster {
		flags = []string{"--sentinels", sentinel.addr(), "--commit-mode", r.commitMode}
	}
	master, err := start(ctx, node, flags...)
	master.cleanups = append(master.cleanups, sentinel.stop)
	if err == nil {
		err = operate(ctx, binaries, sentinel, "create", "--replicas", "0")
	}
	if err != nil || r.cluster {
		return master, err
	}
	replica, err := master.startBeside(ctx, flags...)
	if err == nil {
		err = operate(ctx, binaries, sentinel, "add-node", replica.addr(), "--replica-of", master.addr())
	}
	return master, err
}

func startSentinel(ctx context.Context, binaries string) (*server, error) {
	return startOn(ctx, loadCore, filepath.Join(binaries, "holdfast-sentinel"), func(port string) []string {
		return []string{"--sentinels", "127.0.0.1:" + port}
	})
}

// operate runs a subcommand of holdfast until it succeeds.
func operate(ctx context.Context, binaries string, sentinel *server, args ...string) error {
	return await(ctx, fmt.Sprint("holdfast ", args), func() bool {
		return exec.CommandContext(ctx, filepath.Join(binaries, "holdfast"), append(args, "--sentinels", sentinel.addr(), "--yes")...).Run() == nil
	})
}

func startValkey(ctx context.Context, r row) (*server, error) {
	switch {
	case r.encrypted:
		return startWithTLS(ctx, "valkey-server")
	case r.peer != "":
		s, err := start(ctx, r.peer)
		if err == nil && strings.Contains(s.client.Info(ctx, "server").Val(), "valkey_version:") {
			err = fmt.Errorf("%s on PATH is Valkey under that name; put Redis's own before it", r.peer)
		}
		return s, err
	case r.cluster:
		s, err := start(ctx, "valkey-server", "--cluster-enabled", "yes")
		if err == nil {
			err = s.client.ClusterAddSlotsRange(ctx, 0, slots.Count-1).Err()
		}
		if err == nil {
			err = await(ctx, "a whole cluster", func() bool { return strings.Contains(s.client.ClusterInfo(ctx).Val(), "cluster_state:ok") })
		}
		return s, err
	case r.commitMode != "":
		master, err := start(ctx, "valkey-server", "--repl-diskless-sync-delay", "0")
		if err == nil {
			_, err = master.startBeside(ctx, "--replicaof", "127.0.0.1", master.port)
		}
		if err == nil {
			err = await(ctx, "a replica", func() bool { return strings.Contains(master.client.Info(ctx, "replication").Val(), "state=online") })
		}
		return master, err
	}
	return start(ctx, "valkey-server")
}

// startWithTLS starts a server with a certificate that signs itself.
func startWithTLS(ctx context.Context, program string) (*server, error) {
	dir, err := os.MkdirTemp("", "holdfast-bench-")
	if err != nil {
		return &server{}, err
	}
	cert, key := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	port, release, err := freeport.Reserve()
	if err != nil {
		return &server{}, errors.Join(err, os.Remove(dir))
	}
	s := &server{}
	err = exec.CommandContext(ctx, "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1",
		"-nodes", "-subj", "/CN=localhost", "-keyout", key, "-out", cert).Run()
	if err == nil {
		s, err = start(ctx, program, "--tls-port", strconv.Itoa(port), "--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no")
	}
	s.tlsPort, s.cleanups = strconv.Itoa(port), append([]func(){release, func() { os.RemoveAll(dir) }}, s.cleanups...)
	return s, err
}

// startBeside starts a replica, which is the same program on the load generator's core. It stops with s.
func (s *server) startBeside(ctx context.Context, flags ...string) (*server, error) {
	other, err := startOn(ctx, loadCore, s.program, func(string) []string { return append([]string{"--save", ""}, flags...) })
	s.replica, s.cleanups = other, append(s.cleanups, other.stop)
	return other, err
}

// catchUp waits for the replica, so that no round pays for an earlier one. It fails
// if the replica was lost meanwhile, since the master then had less to do.
func (s *server) catchUp(ctx context.Context) error {
	conn := s.client.Conn()
	defer conn.Close()
	if err := conn.Set(ctx, "last", "write", 0).Err(); err != nil {
		return err
	}
	replicas, err := conn.Wait(ctx, 1, reshardPatience/2).Result()
	if err != nil {
		return err
	}
	syncs := s.client.InfoMap(ctx, "stats").Val()["Stats"]["sync_full"]
	if replicas != 1 || syncs != "1" {
		return fmt.Errorf("%s has %d replicas in step, after %s full syncs", s.program, replicas, syncs)
	}
	return nil
}
