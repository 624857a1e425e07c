package node_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
)

func startValkey(t *testing.T, args ...string) *process {
	t.Helper()
	program, err := exec.LookPath("valkey-server")
	if err != nil {
		t.Skip("valkey-server is not on PATH")
	}
	p := newProcess(t)
	server := exec.Command(program, append([]string{
		"--bind", "127.0.0.1", "--port", fmt.Sprint(p.port), "--dir", p.dir, "--logfile", filepath.Join(p.dir, "log"),
		"--save", "", "--repl-diskless-sync-delay", "0", "--enable-debug-command", "yes",
	}, args...)...)
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	p.stop = func() error {
		err := server.Process.Kill()
		_ = server.Wait() // It reports the kill.
		return err
	}
	p.await("PING", "+PONG")
	return p
}

// Digests are compared between the two ends of a chain, which are of the same kind.
func TestChainThroughValkeyAndHoldfast(t *testing.T) {
	valkey := func(args ...string) func(*testing.T) *process {
		return func(t *testing.T) *process { return startValkey(t, args...) }
	}
	holdfast := func(t *testing.T) *process { return startNode(t) }
	for name, kinds := range map[string][2]func(*testing.T) *process{
		"Valkey at the ends":              {valkey("--repl-diskless-sync", "yes"), holdfast},
		"Valkey at the ends, with a file": {valkey("--repl-diskless-sync", "no"), holdfast},
		"Valkey in the middle":            {holdfast, valkey()},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			master, middle, last := kinds[0](t), kinds[1](t), kinds[0](t)
			master.expect("DEBUG POPULATE 20000", "+OK")
			stop := keepWriting(master)
			middle.expect("REPLICAOF "+master.words(), "+OK")
			middle.awaitInfo("master_link_status", "up")
			last.expect("REPLICAOF "+middle.words(), "+OK")
			last.awaitInfo("master_link_status", "up")
			stop()
			last.awaitDataOf(master)

			for _, p := range []*process{middle, last} {
				p.expect("CLIENT KILL TYPE master", ":1")
				c := master.connect()
				c.expect("INCR counter", ":")
				c.expect("WAIT 1 0", ":1")
				last.awaitDataOf(master)
			}
			master.expectInfo("sync_full", "1")
			middle.expectInfo("sync_full", "1")
		})
	}
}
