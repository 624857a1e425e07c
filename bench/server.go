package main

import (
	"context"
	"crypto/sha1"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
)

const (
	serverCore = "0"
	loadCore   = "1"
)

// A server is a process under measurement.
type server struct {
	program, dir string
	port         string
	// tlsPort, if set, is where the load generator goes.
	tlsPort  string
	replica  *server
	pid      int
	client   *redis.Client
	cleanups []func()
}

// start returns a server that must be stopped, even with an error.
func start(ctx context.Context, program string, flags ...string) (*server, error) {
	return startOn(ctx, serverCore, program, func(string) []string { return append([]string{"--save", ""}, flags...) })
}

func startOn(ctx context.Context, cores, program string, flags func(port string) []string) (*server, error) {
	s, err := prepare(program)
	if err != nil {
		return s, err
	}
	if err := s.launch(cores, append([]string{"--bind", "127.0.0.1", "--port", s.port, "--dir", s.dir}, flags(s.port)...)); err != nil {
		return s, err
	}
	time.Sleep(100 * time.Millisecond) // Spares the client's complaints about a closed port.
	return s, s.client.Ping(ctx).Err()
}

// prepare gives a server its port and its directory.
func prepare(program string) (*server, error) {
	s := &server{program: program}
	if _, err := exec.LookPath(program); err != nil {
		return s, err
	}
	port, release, err := freeport.Reserve()
	if err != nil {
		return s, err
	}
	dir, err := os.MkdirTemp("", "holdfast-bench-")
	s.cleanups = append(s.cleanups, release, func() { os.RemoveAll(dir) })
	if err != nil {
		return s, err
	}
	s.port, s.dir = strconv.Itoa(port), dir
	return s, nil
}

func (s *server) launch(cores string, args []string) error {
	process := exec.Command("taskset", append([]string{"-c", cores, s.program}, args...)...)
	if err := process.Start(); err != nil {
		return err
	}
	s.pid = process.Process.Pid
	s.client = redis.NewClient(&redis.Options{Addr: s.addr(), ReadTimeout: time.Minute,
		MaxRetries: 10_000, MinRetryBackoff: time.Millisecond, MaxRetryBackoff: 5 * time.Millisecond})
	s.cleanups = append(s.cleanups, func() {
		s.client.Close()
		_ = process.Process.Kill() // It may have ended already.
		_ = process.Wait()
	})
	return nil
}

// pin moves all threads of a running process to a core.
func pin(pid int, core string) error {
	if output, err := exec.Command("taskset", "-a", "-p", "-c", core, strconv.Itoa(pid)).CombinedOutput(); err != nil {
		return fmt.Errorf("taskset: %w: %s", err, output)
	}
	return nil
}

func (s *server) addr() string { return "127.0.0.1:" + s.port }

func (s *server) stop() {
	for i := len(s.cleanups) - 1; i >= 0; i-- {
		s.cleanups[i]()
	}
	s.cleanups = nil
}

// cpuTime returns the time that the process has run, in the kernel too.
func (s *server) cpuTime(ctx context.Context) (time.Duration, error) {
	info, err := s.client.InfoMap(ctx, "cpu").Result()
	if err != nil {
		return 0, err
	}
	return time.ParseDuration(info["CPU"]["used_cpu_sys"] + "s" + info["CPU"]["used_cpu_user"] + "s")
}

func (s *server) residentBytes() (int, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", s.pid))
	if err != nil {
		return 0, err
	}
	var size, resident int
	_, err = fmt.Sscan(string(text), &size, &resident)
	return resident * os.Getpagesize(), err
}

func sha1Of(source string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(source))) }
