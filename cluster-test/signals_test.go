package clustertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
)

var harmlessSignals = []syscall.Signal{syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGPIPE, syscall.SIGALRM, syscall.SIGXFSZ}

// forEachProgram gives a test each way to run a node or a sentinel, and a client of it.
func forEachProgram(t *testing.T, test func(t *testing.T, argv []string, client *redis.Client)) {
	t.Parallel()
	for _, program := range []string{"node", "sentinel", "holdfast node", "holdfast sentinel"} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			port, argv := fmt.Sprint(freeport.For(t)), strings.Fields(program)
			argv[0] = harness.Binary(argv[0])
			argv = append(argv, "--bind", "127.0.0.1", "--port", port, "--dir", t.TempDir())
			if strings.HasSuffix(program, "sentinel") {
				argv = append(argv, "--sentinels", "127.0.0.1:"+port)
			}
			client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + port, MaxRetries: -1, DialerRetries: 1})
			defer client.Close()
			test(t, argv, client)
		})
	}
}

func awaitPong(t *testing.T, client *redis.Client) {
	t.Helper()
	harness.Eventually(t, "it answers", func() bool { return client.Ping(t.Context()).Err() == nil })
}

func rotate(t *testing.T, log string) {
	t.Helper()
	if err := os.Rename(log, log+".1"); err != nil {
		t.Fatal(err)
	}
}

func requireLogged(t *testing.T, log, text string) {
	t.Helper()
	if logged, err := os.ReadFile(log); !strings.Contains(string(logged), text) {
		t.Errorf("the log lacks %q: %v\n%s", text, err, logged)
	}
}

func TestOnlyARequestToStopEndsAProcessAndARotatedLogIsReopened(t *testing.T) {
	forEachProgram(t, func(t *testing.T, argv []string, client *redis.Client) {
		log := filepath.Join(t.TempDir(), "log")
		p := harness.StartCommand(t, append(argv, "--logfile", log)...)
		awaitPong(t, client)
		rotate(t, log)
		for _, signal := range harmlessSignals {
			p.Signal(signal)
		}
		harness.Eventually(t, "there is a new log", func() bool { _, err := os.Stat(log); return err == nil })
		awaitPong(t, client)

		rotate(t, log)
		if p.Terminate(); !p.State().Success() {
			t.Errorf("it ended with %v", p.State())
		}
		requireLogged(t, log, "stop")
	})
}

func TestAHangupDuringTheStartEndsNothing(t *testing.T) {
	forEachProgram(t, func(t *testing.T, argv []string, client *redis.Client) {
		// The start stands still until the configuration comes through this pipe.
		config := filepath.Join(t.TempDir(), "config")
		if err := syscall.Mkfifo(config, 0o600); err != nil {
			t.Fatal(err)
		}
		p := harness.StartCommand(t, slices.Insert(argv, slices.Index(argv, "--bind"), config)...)
		var pipe *os.File
		harness.Eventually(t, "it opens its configuration", func() bool {
			pipe, _ = os.OpenFile(config, os.O_WRONLY|syscall.O_NONBLOCK, 0)
			return pipe != nil
		})
		p.Signal(syscall.SIGHUP)
		pipe.Close()
		awaitPong(t, client)
	})
}

// startUnheard runs a program whose standard output and error nobody reads any more.
func startUnheard(t *testing.T, argv ...string) *exec.Cmd {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	reader.Close()
	defer writer.Close()
	command := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	command.Stdout, command.Stderr = writer, writer
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	return command
}

func requireCleanStop(t *testing.T, command *exec.Cmd) {
	t.Helper()
	_ = command.Process.Signal(syscall.SIGTERM) // Wait tells of one that had ended.
	if err := command.Wait(); err != nil {
		t.Error(err)
	}
}

func TestAProcessOutlivesTheReaderOfItsOutput(t *testing.T) {
	forEachProgram(t, func(t *testing.T, argv []string, client *redis.Client) {
		command := startUnheard(t, argv...)
		awaitPong(t, client)
		requireCleanStop(t, command)
	})
}

//test:waiting
func TestUpOutlivesItsTerminal(t *testing.T) {
	t.Parallel()
	dir, port := t.TempDir(), freeport.BlockFor(t, upProcesses)
	command := startUnheard(t, harness.Binary("holdfast"), "up", "--dir", dir, "--port", fmt.Sprint(port), "--shards", "1", "--replicas", "0")
	client := redis.NewClient(&redis.Options{Addr: fmt.Sprint("127.0.0.1:", port), MaxRetries: -1, DialerRetries: 1})
	defer client.Close()
	harness.Eventually(t, "the cluster serves", func() bool { return client.Incr(t.Context(), "n").Err() == nil })
	log := filepath.Join(dir, fmt.Sprint("node-", port), "log")
	rotate(t, log)
	for start := time.Now(); time.Since(start) < time.Second; time.Sleep(20 * time.Millisecond) {
		for _, signal := range harmlessSignals {
			_ = command.Process.Signal(signal)
		}
		mustRun(t, client, "INCR n")
	}
	requireCleanStop(t, command)
	requireLogged(t, log, "stopped")
}
