package harness

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/internal/cli/child"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
)

// logTailLines is how much of each log a failed test shows.
const logTailLines = 40

// A Process is a node, a sentinel or a proxy, through all its runs.
type Process struct {
	// Args are given to each run, after the address and the directory.
	Args []string
	// Ulimit holds the arguments of ulimit for each run, such as "-d 100000".
	Ulimit string

	t             testing.TB
	name, program string
	dir, log      string
	// disk is where a small disk is mounted, if it has one.
	disk string
	// port is where it listens. Others reach it at publicPort, which differs behind a valve.
	port, publicPort int
	metricsPort      int
	// sourceIP tells a Network whose connection it is.
	sourceIP string
	security *Security
	run      *child.Process
	killed   bool
}

func newProcess(t testing.TB, binary string, number int) *Process {
	root := t.TempDir()
	p := &Process{
		t: t, name: fmt.Sprint(binary, "-", number), program: Binary(binary),
		dir: filepath.Join(root, "data"), log: filepath.Join(root, "log"), port: freeport.For(t),
	}
	p.publicPort = p.port
	t.Cleanup(p.cleanUp)
	return p
}

func (p *Process) cleanUp() {
	if p.run == nil {
		return
	}
	p.Kill()
	// GOFLAGS=-race builds the binaries with the race detector too.
	if _, report, found := strings.Cut(p.Log(), "WARNING: DATA RACE"); found {
		p.t.Errorf("%s has a data race:%.5000s", p, report)
	}
	if p.t.Failed() {
		lines := strings.Split(p.Log(), "\n")
		crash := slices.IndexFunc(lines, func(line string) bool {
			return strings.HasPrefix(line, "panic:") || strings.HasPrefix(line, "fatal error:")
		})
		if crash >= 0 {
			lines = lines[:min(len(lines), crash+logTailLines/2)]
		}
		p.t.Logf("log of %s:\n%s", p, strings.Join(lines[max(0, len(lines)-logTailLines):], "\n"))
	}
}

func (p *Process) String() string { return p.name + " at " + p.Addr() }

// Name is unique in its group.
func (p *Process) Name() string { return p.name }

// Addr is where clients and peers reach the process.
func (p *Process) Addr() string { return fmt.Sprint("127.0.0.1:", p.publicPort) }

// PID is that of the present run.
func (p *Process) PID() int { return p.run.PID() }

// Dir is the process's directory.
func (p *Process) Dir() string { return p.dir }

// Log returns all that its runs have printed.
func (p *Process) Log() string {
	data, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(data)
}

// Start starts a run, and does not wait for it to listen.
func (p *Process) Start() {
	p.t.Helper()
	argv := []string{p.program, "--bind", "127.0.0.1", "--port", fmt.Sprint(p.port), "--dir", p.dir}
	argv = append(argv, p.security.processFlags(p.port)...)
	if p.isProxy() {
		argv = slices.Insert(argv, 1, "proxy")
	} else if p.security != nil {
		argv = append(argv, "--aclfile", p.security.aclFile)
	}
	if p.sourceIP != "" {
		argv = append(argv, "--bind-source-addr", p.sourceIP, "--announce-port", fmt.Sprint(p.publicPort))
	}
	if p.metricsPort != 0 {
		argv = append(argv, "--metrics-port", fmt.Sprint(p.metricsPort))
	}
	err := os.MkdirAll(p.dir, 0o755)
	if err == nil {
		p.run, err = child.Start(underUlimit(p.Ulimit, append(argv, p.Args...)), p.log)
	}
	if err != nil {
		p.t.Fatal(err)
	}
	p.killed = false
}

// AwaitAnswer waits until the process answers clients.
func (p *Process) AwaitAnswer() {
	p.t.Helper()
	Eventually(p.t, p.String()+" answers", func() bool { return p.Info("run_id") != "" })
}

// Kill sends SIGKILL, and waits for the end.
func (p *Process) Kill() {
	p.requireNoCrash()
	p.killed = true
	p.run.AwaitOrKill(0)
}

func (p *Process) requireNoCrash() {
	select {
	case <-p.run.Exited():
		if !p.killed && !p.run.State().Success() {
			p.t.Errorf("%s ended by itself: %v", p, p.run.State())
		}
	default:
	}
}

// AwaitExit waits for a run that is to end by itself, and returns its exit code.
func (p *Process) AwaitExit() int {
	p.killed = true
	p.run.AwaitOrKill(patience)
	return p.run.State().ExitCode()
}

// Terminate sends SIGTERM, and returns what waits for the process to exit cleanly.
func (p *Process) Terminate() (await func()) {
	p.run.Terminate()
	return func() {
		if p.run.AwaitOrKill(patience); !p.run.State().Success() {
			p.t.Fatalf("%s did not exit cleanly on SIGTERM: %v", p, p.run.State())
		}
	}
}

// Stop sends SIGTERM to all the processes at once, and waits for them to exit cleanly.
func Stop(processes ...*Process) {
	var exits []func()
	for _, p := range processes {
		exits = append(exits, p.Terminate())
	}
	for _, await := range exits {
		await()
	}
}

// Freeze sends SIGSTOP. The process's sockets stay open.
func (p *Process) Freeze() { p.run.Freeze() }

// Resume sends SIGCONT.
func (p *Process) Resume() { p.run.Resume() }

// Wipe empties the directory of a process that is not running.
func (p *Process) Wipe() {
	p.t.Helper()
	if err := os.RemoveAll(p.dir); err != nil {
		p.t.Fatal(err)
	}
}

// Upgrade gives the next run today's binary.
func (p *Process) Upgrade() { p.program = Binary(p.name[:strings.LastIndexByte(p.name, '-')]) }

// Backup copies the directory of a process that is frozen or not running, and returns what puts the copy back.
func (p *Process) Backup() (restore func()) {
	p.t.Helper()
	backup := p.t.TempDir()
	if err := os.CopyFS(backup, os.DirFS(p.dir)); err != nil {
		p.t.Fatal(err)
	}
	return func() {
		p.Wipe()
		if err := os.CopyFS(p.dir, os.DirFS(backup)); err != nil {
			p.t.Fatal(err)
		}
	}
}

// Move gives the next run another address. It is not for a process behind a valve.
func (p *Process) Move() {
	p.port = freeport.For(p.t)
	p.publicPort = p.port
}

// Client returns a client of this process alone, which never retries.
func (p *Process) Client() *redis.Client {
	client := p.newClient(patience)
	p.t.Cleanup(func() { _ = client.Close() })
	return client
}

// ClusterClient returns a client with go-redis's defaults, that starts from this node.
func (p *Process) ClusterClient() *redis.ClusterClient {
	options := &redis.ClusterOptions{Addrs: []string{p.Addr()}}
	options.Username, options.Password, options.TLSConfig = p.security.Login()
	client := redis.NewClusterClient(options)
	p.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Do sends one command on a connection of its own, and gives up after 5 s.
func (p *Process) Do(args ...any) (any, error) {
	client := p.briefClient()
	defer client.Close()
	return client.Do(context.Background(), args...).Result()
}

func (p *Process) briefClient() *redis.Client {
	return p.newClient(5 * time.Second)
}

func (p *Process) newClient(timeout time.Duration) *redis.Client {
	options := &redis.Options{Addr: p.Addr(), MaxRetries: -1, DialerRetries: 1, ReadTimeout: timeout}
	options.Username, options.Password, options.TLSConfig = p.security.Login()
	return redis.NewClient(options)
}

// Info returns one field of INFO, or "" if the process does not answer or lacks it.
func (p *Process) Info(field string) string { return p.AllInfo()[field] }

// AllInfo returns every field, or none if the process does not answer.
func (p *Process) AllInfo() map[string]string {
	client, fields := p.briefClient(), map[string]string{}
	defer client.Close()
	for line := range strings.Lines(client.Info(context.Background(), "all").Val()) {
		if field, value, ok := strings.Cut(line, ":"); ok {
			fields[field] = strings.TrimSpace(value)
		}
	}
	return fields
}
