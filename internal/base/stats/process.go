package stats

import (
	"syscall"
	"time"
)

// ProcessTime is the processor time that the process had used at one moment.
type ProcessTime struct {
	At           time.Time
	User, System time.Duration
}

// ReadProcessTime returns the present one.
func ReadProcessTime() ProcessTime {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for bad arguments.
	return ProcessTime{time.Now(), time.Duration(usage.Utime.Nano()), time.Duration(usage.Stime.Nano())}
}
