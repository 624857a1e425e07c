// Package child runs processes that must not outlive their parent.
package child

import (
	"os"
	"os/exec"
	"syscall"
	"time"
)

// A Process is a running program, or one that has ended.
type Process struct {
	command *exec.Cmd
	exited  chan struct{}
}

// Start runs a command, and appends its output to a file. The child has a
// process group of its own, so a Ctrl-C reaches only the parent.
func Start(argv []string, logPath string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &Process{command: exec.Command(argv[0], argv[1:]...), exited: make(chan struct{})}
	p.command.Stdout, p.command.Stderr, p.command.SysProcAttr = log, log, attributes()
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.command.Wait() // State has the outcome.
		close(p.exited)
	}()
	return p, nil
}

// PID returns the process's id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// State waits for the end, and says how it came.
func (p *Process) State() *os.ProcessState {
	<-p.exited
	return p.command.ProcessState
}

// Signal does nothing to a process that has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.command.Process.Signal(signal) }

// Freeze stops the process, with its sockets open. It waits for that, because a
// busy machine lets threads run on for a while after SIGSTOP is sent.
func (p *Process) Freeze() {
	p.Signal(syscall.SIGSTOP)
	awaitStop(p.command.Process.Pid)
}

// Resume undoes Freeze.
func (p *Process) Resume() { p.Signal(syscall.SIGCONT) }

// Terminate asks the process to end, even if it is frozen.
func (p *Process) Terminate() {
	p.Signal(syscall.SIGTERM)
	p.Resume()
}

// AwaitOrKill waits for the end, and brings it about if patience runs out.
func (p *Process) AwaitOrKill(patience time.Duration) {
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.Signal(syscall.SIGKILL)
		<-p.exited
	}
}
