package sweep

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// restingCPUTime waits until no thread of a process runs, and returns the time that all have run.
// The kernel's count is exact only then, and work that the process left for the background is in it.
func restingCPUTime(pid int) (time.Duration, error) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if total, resting, err := cpuTime(pid); resting || err != nil {
			return total, err
		}
	}
	return 0, errors.New("the server does not come to rest")
}

func cpuTime(pid int) (total time.Duration, resting bool, err error) {
	tasks := fmt.Sprintf("/proc/%d/task", pid)
	threads, err := os.ReadDir(tasks)
	if err != nil {
		return 0, false, err
	}
	for _, thread := range threads {
		status, err := os.ReadFile(filepath.Join(tasks, thread.Name(), "stat"))
		if err != nil || bytes.Contains(status, []byte(") R ")) {
			return 0, false, err
		}
		counts, err := os.ReadFile(filepath.Join(tasks, thread.Name(), "schedstat"))
		if err != nil {
			return 0, false, err
		}
		var ran time.Duration
		if _, err := fmt.Sscan(string(counts), &ran); err != nil {
			return 0, false, err
		}
		total += ran
	}
	return total, true, nil
}
