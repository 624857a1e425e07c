package node_test

import (
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
	"github.com/holdfast-kv/holdfast/node"
)

// socketPath is shorter than a path in t.TempDir, since a socket's has a limit.
func socketPath(t *testing.T) string {
	dir, err := os.MkdirTemp("", "socket")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

func TestANodeServesOnAUnixSocketAlone(t *testing.T) {
	p, path := newProcess(t), socketPath(t)
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		t.Fatal(err)
	}
	stale.SetUnlinkOnClose(false)
	stale.Close()
	args := []string{"--port", "0", "--unixsocket", path, "--unixsocketperm", "770", "--enable-debug-command", "local"}
	if group, err := user.LookupGroupId(fmt.Sprint(os.Getgid())); err == nil {
		args = append(args, "--unixsocketgroup", group.Name)
	}
	launch(p, node.Run, args)
	wait.Until(t, "it is ready", func() bool { return strings.Contains(p.log(), `"Ready to accept connections" addr=`+path) })
	if file, err := os.Stat(path); err != nil || file.Mode().Perm() != 0o770 {
		t.Errorf("got %v, %v", file, err)
	}

	monitor, c := nodetest.Dial(t, path), nodetest.Dial(t, path)
	monitor.Expect("MONITOR", "+OK")
	c.Expect("SET k "+strings.Repeat("v", 1<<20), "+OK")
	if got, want := monitor.Receive(), "[0 unix:"+path+`] "SET" "k"`; !strings.Contains(got, want) {
		t.Errorf("got %.100s, want %s", got, want)
	}
	monitor.Close()
	for command, want := range map[string]string{
		"CLIENT INFO": fmt.Sprintf("addr=%s:0 laddr=%[1]s:0 ", path), "CLIENT LIST": " flags=U ", "INFO server": `tcp_port:0\r`, "DEBUG SLEEP 0": "+OK",
	} {
		if got := c.Do(command); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", command, got, want)
		}
	}
	p.mustStop()
	if _, err := os.Lstat(path); !os.IsNotExist(err) {
		t.Errorf("the socket stays: %v", err)
	}
}

func TestAUnixSocketTakesThePlaceOfNothingThatIsInUse(t *testing.T) {
	taken, file := socketPath(t), socketPath(t)
	startNode(t, "--unixsocket", taken)
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for want, args := range map[string][]string{
		"address already in use": {taken},
		"is no socket":           {file},
		"is longer than":         {file + strings.Repeat("x", 108)},
		"unknown group":          {socketPath(t), "--unixsocketgroup", "no such group"},
	} {
		err := node.Run(t.Context(), settingsOf[config.Node](newProcess(t), append([]string{"--unixsocket"}, args...)...))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", args, err, want)
		}
	}
	nodetest.Dial(t, taken).Expect("PING", "+PONG")
}
