package pace

import (
	"os"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

func TestAReadyReaderRunsWithinTwoPassesOnOneCore(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer readEnd.Close()
	defer writeEnd.Close()
	var reads atomic.Int64
	go func() {
		for buffer := make([]byte, 1); ; reads.Add(1) {
			if _, err := readEnd.Read(buffer); err != nil {
				return
			}
		}
	}()
	const rounds = 200
	late := 0
	for sent := int64(1); sent <= rounds; sent++ {
		if _, err := writeEnd.Write([]byte{0}); err != nil {
			t.Fatal(err)
		}
		turnstile.pass()
		turnstile.pass()
		if reads.Load() < sent {
			late++
			// Otherwise one pause of the reader's thread would count in every round that it spans.
			wait.Until(t, "the reader has caught up", func() bool { return reads.Load() == sent })
		}
	}
	// The reader may lose its core within a system call. With runtime.Gosched, nearly all are late.
	if late > rounds/2 {
		t.Errorf("the reader was late in %d of %d rounds", late, rounds)
	}
}
