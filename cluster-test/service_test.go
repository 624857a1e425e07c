package clustertest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
)

func pidIn(t *testing.T, pidfile string) int {
	t.Helper()
	text, _ := os.ReadFile(pidfile)
	pid, err := strconv.Atoi(strings.TrimSuffix(string(text), "\n"))
	if err != nil {
		t.Fatal(err)
	}
	return pid
}

func isGone(path string) bool {
	_, err := os.Stat(path)
	return os.IsNotExist(err)
}

// Debian's file says daemonize yes, which must not end the process that systemd watches.
func TestASupervisedProcessTellsSystemdAndKeepsAPidfile(t *testing.T) {
	forEachProgram(t, func(t *testing.T, argv []string, client *redis.Client) {
		dir, err := os.MkdirTemp("", "systemd") // A socket's path must be short.
		if err != nil {
			t.Fatal(err)
		}
		defer os.RemoveAll(dir)
		systemd, err := net.ListenPacket("unixgram", dir+"/notify")
		if err != nil {
			t.Fatal(err)
		}
		defer systemd.Close()
		expect := func(want string) {
			t.Helper()
			_ = systemd.SetReadDeadline(time.Now().Add(30 * time.Second))
			message := make([]byte, 100)
			if n, _, err := systemd.ReadFrom(message); !strings.Contains(string(message[:max(n, 0)]), want) {
				t.Fatalf("got %q, %v; want %s", message, err, want)
			}
		}
		command := exec.CommandContext(t.Context(), argv[0], append(argv[1:], "--supervised", "auto", "--daemonize", "yes", "--pidfile", dir+"/pid")...)
		command.Env = append(os.Environ(), "NOTIFY_SOCKET="+dir+"/notify")
		if err := command.Start(); err != nil {
			t.Fatal(err)
		}
		expect("READY=1")
		if err := client.Ping(t.Context()).Err(); err != nil {
			t.Error(err)
		}
		if output, err := exec.Command(argv[0], append(argv[1:], "--pidfile", dir+"/pid")...).CombinedOutput(); err == nil {
			t.Errorf("a second one started: %s", output)
		}
		if pid := pidIn(t, dir+"/pid"); pid != command.Process.Pid {
			t.Errorf("the pidfile has %d, not %d", pid, command.Process.Pid)
		}
		requireCleanStop(t, command)
		if expect("STOPPING=1"); !isGone(dir + "/pid") {
			t.Error("the pidfile stays")
		}
	})
}

func TestDaemonizeReturnsOnceTheProcessServesOrHasFailed(t *testing.T) {
	forEachProgram(t, func(t *testing.T, argv []string, client *redis.Client) {
		pidfile := filepath.Join(t.TempDir(), "pid")
		start := func() (string, error) {
			command := exec.CommandContext(t.Context(), argv[0], append(argv[1:], "-")...)
			command.Stdin = strings.NewReader(fmt.Sprintf("daemonize yes\npidfile %q\n", pidfile))
			output, err := command.CombinedOutput()
			return string(output), err
		}
		if output, err := start(); err != nil {
			t.Fatal(output, err)
		}
		pid := pidIn(t, pidfile)
		if err := client.Ping(t.Context()).Err(); err != nil {
			t.Error(err)
		}
		if output, err := start(); err == nil || !strings.Contains(output, "address already in use") {
			t.Errorf("a second one gave %q, %v", output, err)
		}
		if err := syscall.Kill(pid, syscall.SIGTERM); err != nil {
			t.Fatal(err)
		}
		harness.Eventually(t, "it has stopped", func() bool { return isGone(pidfile) })
	})
}

func TestEachSignalStopsANodeWithItsOwnOptions(t *testing.T) {
	t.Parallel()
	for signal, saves := range map[syscall.Signal]bool{syscall.SIGTERM: true, syscall.SIGINT: false} {
		dir := t.TempDir()
		p := harness.StartCommand(t, harness.Binary("node"), "--port", fmt.Sprint(freeport.For(t)), "--dir", dir, "--save", "", "--shutdown-on-sigterm", "save")
		p.AwaitOutput("Ready to accept")
		p.Signal(signal)
		if p.AwaitOrKill(30 * time.Second); !p.State().Success() || isGone(dir+"/dump.rdb") == saves {
			t.Errorf("%v: it ended with %v, and should have saved: %v", signal, p.State(), saves)
		}
	}
}
