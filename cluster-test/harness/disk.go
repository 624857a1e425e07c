package harness

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// mountSmallDisk gives a process that has not started a file system of its own.
func (p *Process) mountSmallDisk() {
	p.disk = p.t.TempDir()
	runInSandbox(p.t, "", "mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", p.disk)
	p.t.Cleanup(func() { runInSandbox(p.t, "", "umount", "--lazy", p.disk) })
	p.dir = filepath.Join(p.disk, "data")
}

// FillDisk takes all the space that is left on a small disk, until free is called.
func (p *Process) FillDisk() (free func()) {
	p.t.Helper()
	if p.disk == "" {
		p.t.Fatal("only a group with SmallDisks has disks that may be filled")
	}
	ballast, err := os.Create(filepath.Join(p.disk, "ballast"))
	for block := make([]byte, 1<<20); err == nil; {
		_, err = ballast.Write(block)
	}
	if ballast.Close(); !errors.Is(err, syscall.ENOSPC) {
		p.t.Fatal(err)
	}
	return func() {
		if err := os.Remove(ballast.Name()); err != nil {
			p.t.Fatal(err)
		}
	}
}
