package deploy

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

const (
	// gateway is the test's own address on a site's network.
	gateway = "10.0.0.254"
	// owner is the user and group of the Dockerfile.
	owner       = 65532
	programPath = "/usr/local/bin/holdfast"
	password    = "open sesame"
	secret      = "a secret of the whole group"
)

// The first thread names the sandbox's network namespace, so no machine may take it.
func init() { runtime.LockOSThread() }

// A site is a network of machines inside a sandbox. It stands in for Docker, Kubernetes
// and systemd, so that their files' command lines run as they are written.
type site struct {
	t *testing.T
	// booted counts the addresses that have been given out, from 10.0.0.1 up.
	booted   int
	machines []*machine
	// names maps the host names that have been published to addresses.
	names sync.Map
}

func onSite(t *testing.T, body func(*site)) {
	t.Parallel()
	harness.Sandbox(t, func() {
		run(t, "", "sh", "-ec", "ip link add name site type bridge; ip address add "+gateway+"/24 dev site; ip link set dev site up")
		body(&site{t: t})
	})
}

// A machine is a network namespace, and a root directory with the program and little else.
type machine struct {
	site           *site
	name, root, ip string
	// thread runs functions in the namespace. What they start is killed when it closes.
	thread    chan func()
	processes []*exec.Cmd
}

// newMachine makes the directories that its processes may write to.
func (s *site) newMachine(name string, writable ...string) *machine {
	m := &machine{site: s, name: name, root: s.t.TempDir()}
	check(os.Chmod(m.root, 0o755))
	check(os.MkdirAll(m.path(filepath.Dir(programPath)), 0o755))
	check(os.Link(harness.Binary("holdfast"), m.path(programPath)))
	writeFile(m.path("/etc/hosts"), "")
	check(os.Mkdir(m.path("/proc"), 0o755))
	check(syscall.Mount("proc", m.path("/proc"), "proc", syscall.MS_RDONLY, ""))
	s.t.Cleanup(func() { check(syscall.Unmount(m.path("/proc"), syscall.MNT_DETACH)) })
	for _, dir := range writable {
		check(os.MkdirAll(m.path(dir), 0o755))
		check(os.Chown(m.path(dir), owner, owner))
	}
	s.machines = append(s.machines, m)
	s.t.Cleanup(func() {
		if m.halt(); s.t.Failed() {
			log, _ := os.ReadFile(m.path("log")) // Nothing may have run yet.
			s.t.Logf("log of %s:\n%s", name, log[max(0, len(log)-3000):])
		}
	})
	m.boot()
	return m
}

func (m *machine) path(inside string) string { return filepath.Join(m.root, inside) }

// boot gives the machine a new address.
func (m *machine) boot() {
	m.site.booted++
	m.ip, m.thread = fmt.Sprint("10.0.0.", m.site.booted), make(chan func())
	go func(work <-chan func()) {
		runtime.LockOSThread() // For good: the thread ends with the goroutine.
		check(syscall.Unshare(syscall.CLONE_NEWNET))
		for f := range work {
			f()
		}
	}(m.thread)
	port := fmt.Sprint("port", m.site.booted)
	script := fmt.Sprintf("ip link add name eth0 type veth peer name %s netns %d; ip address add %s/24 dev eth0; ip link set dev eth0 up; ip link set dev lo up", port, os.Getpid(), m.ip)
	if err := m.inside(exec.Command("sh", "-ec", script).Run); err != nil {
		m.site.t.Fatalf("%s: %v", script, err)
	}
	run(m.site.t, "", "ip", "link", "set", "dev", port, "master", "site", "up")
}

func (m *machine) inside(f func() error) error {
	done := make(chan error)
	m.thread <- func() { done <- f() }
	return <-done
}

// halt cuts the machine off first, so that its peers hear nothing, not even a reset.
func (m *machine) halt() {
	if m.thread == nil {
		return
	}
	check(m.inside(exec.Command("ip", "link", "set", "dev", "eth0", "down").Run))
	for _, p := range m.processes {
		_ = p.Process.Kill() // It may have ended.
		_ = p.Wait()
	}
	close(m.thread)
	m.thread, m.processes = nil, nil
}

// start runs the program without privileges.
func (m *machine) start(dir string, env, args []string) *exec.Cmd {
	log := must(os.OpenFile(m.path("log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644))
	defer log.Close()
	command := &exec.Cmd{
		Path: programPath, Args: append([]string{"holdfast"}, args...), Env: append([]string{}, env...), Dir: dir, Stdout: log, Stderr: log,
		SysProcAttr: &syscall.SysProcAttr{Chroot: m.root, Credential: &syscall.Credential{Uid: owner, Gid: owner}, Pdeathsig: syscall.SIGKILL},
	}
	if err := m.inside(command.Start); err != nil {
		m.site.t.Fatal(err)
	}
	m.processes = append(m.processes, command)
	return command
}

// succeed runs the program until it succeeds, as a job is run.
func (m *machine) succeed(env, args []string) {
	m.site.t.Helper()
	harness.Eventually(m.site.t, "holdfast "+args[0]+" succeeds", func() bool { return m.start("/", env, args).Wait() == nil })
}

// publishNames lets every machine resolve the name of each.
func (s *site) publishNames() {
	var hosts strings.Builder
	for _, m := range s.machines {
		fmt.Fprintln(&hosts, m.ip, m.name)
		s.names.Store(m.name, m.ip)
	}
	for _, m := range s.machines {
		writeFile(m.path("/etc/hosts.new"), hosts.String())
		check(os.Rename(m.path("/etc/hosts.new"), m.path("/etc/hosts")))
	}
}

func (s *site) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	host, port, _ := net.SplitHostPort(addr)
	if ip, known := s.names.Load(host); known {
		host = ip.(string)
	} else if net.ParseIP(host) == nil {
		return nil, fmt.Errorf("no machine is named %q", host)
	}
	return (&net.Dialer{Timeout: time.Second}).DialContext(ctx, network, net.JoinHostPort(host, port))
}

func (s *site) clusterClient(addr string) *redis.ClusterClient {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{addr}, Password: password, Dialer: s.dial})
	s.t.Cleanup(func() { client.Close() })
	return client
}

func (s *site) client(addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr, Password: password, Dialer: s.dial})
	s.t.Cleanup(func() { client.Close() })
	return client
}

func (m *machine) awaitOK(url string) {
	m.site.t.Helper()
	harness.Eventually(m.site.t, m.name+" answers "+url, func() bool {
		status, _ := harness.Get(strings.Replace(url, "127.0.0.1", m.ip, 1))
		return status == http.StatusOK
	})
}
