package nodetest

import (
	"net"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/freeport"
)

// The peers, as they are called on PATH.
const (
	Valkey = "valkey-server"
	Redis  = "redis-server"
)

// StartPeer runs an empty Valkey or Redis until the test ends, and returns its
// address. It skips the test if the program is not on PATH.
func StartPeer(t testing.TB, program string, flags ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("this test compares with %s, which is not on PATH", program)
	}
	port := strconv.Itoa(freeport.For(t))
	peer := exec.Command(program, append([]string{"--bind", "127.0.0.1", "--port", port, "--save", "",
		"--dir", t.TempDir(), "--enable-debug-command", "yes"}, flags...)...)
	if err := peer.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = peer.Process.Kill() // It may have ended already.
		_ = peer.Wait()
	})
	return AwaitListener(t, port)
}

// AwaitListener waits until a server that the test started listens on a port of
// loopback, and returns its address.
func AwaitListener(t testing.TB, port string) string {
	t.Helper()
	address := net.JoinHostPort("127.0.0.1", port)
	for start := time.Now(); ; time.Sleep(2 * time.Millisecond) {
		probe, err := net.Dial("tcp", address)
		if err == nil {
			probe.Close()
			return address
		}
		if time.Since(start) > patience {
			t.Fatal("the server does not listen: ", err)
		}
	}
}
