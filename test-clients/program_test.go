package clients

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

// A process is an application in another language. Its arguments are the way and
// the addresses. It reads lines such as "exercise 0" and "put 7", which name the methods,
// and answers each with "ok" or a line that says what failed.
type process struct {
	command  *exec.Cmd
	requests io.Writer
	answers  *bufio.Scanner
	// asking is held from a request to its answer.
	asking sync.Mutex
}

func program(interpreter, script string) func(*testing.T, deployment) application {
	return func(t *testing.T, d deployment) application {
		command := exec.CommandContext(t.Context(), harness.Tool(t, interpreter), append([]string{script, d.way}, d.addresses...)...)
		command.Env = append(command.Environ(), d.environment()...)
		var log bytes.Buffer
		command.Stderr, command.WaitDelay = &log, time.Second
		requests, err := command.StdinPipe()
		must(t, script, err)
		answers, err := command.StdoutPipe()
		must(t, script, err)
		must(t, script, command.Start())
		t.Cleanup(func() {
			_ = command.Wait() // The end of the test has killed it.
			if t.Failed() {
				t.Logf("%s printed:\n%.4000s", script, &log)
			}
		})
		return &process{command: command, requests: requests, answers: bufio.NewScanner(answers)}
	}
}

func (p *process) ask(verb string, n int) error {
	p.asking.Lock()
	defer p.asking.Unlock()
	defer time.AfterFunc(patience, func() { _ = p.command.Process.Kill() }).Stop()
	if _, err := fmt.Fprintln(p.requests, verb, n); err != nil || !p.answers.Scan() {
		return fmt.Errorf("the program ended, or hung, at %q", verb)
	}
	if answer := p.answers.Text(); answer != "ok" {
		return errors.New(answer)
	}
	return nil
}

func (p *process) exercise() error  { return p.ask("exercise", 0) }
func (p *process) put(n int) error  { return p.ask("put", n) }
func (p *process) find(n int) error { return p.ask("find", n) }

func (p *process) send(n int) error       { return p.ask("send", n) }
func (p *process) receive(n int) error    { return p.ask("receive", n) }
func (p *process) settle(total int) error { return p.ask("settle", total) }
