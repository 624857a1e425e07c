// Package report keeps what is needed to understand a failed run of the fault suite.
package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/check"
	"github.com/holdfast-kv/holdfast/cluster-test/history"
)

// A Failure is what a run knows when it stops.
type Failure struct {
	// Replay is the command that plans the same faults again.
	Replay  string
	Started time.Time
	// Notes say what happened in each round.
	Notes      []string
	Violations []check.Violation
	// Events and Ops are those of the last round.
	Events []history.Event
	Ops    []history.Op
	// Logs holds each process's by its name.
	Logs map[string]string
}

// Save writes summary.txt, history.jsonl, a log for each process, and a page for each
// violation that has a picture.
func (f Failure) Save(dir string) error {
	files := map[string]*bytes.Buffer{"summary.txt": f.summary(), "history.jsonl": {}}
	err := os.MkdirAll(dir, 0o755)
	for _, op := range f.Ops {
		err = errors.Join(err, json.NewEncoder(files["history.jsonl"]).Encode(op))
	}
	for name, log := range f.Logs {
		files[name+".log"] = bytes.NewBufferString(log)
	}
	for i, violation := range f.Violations {
		if violation.Draw != nil {
			page := new(bytes.Buffer)
			files[fmt.Sprintf("%s-%d.html", violation.Workload, i+1)] = page
			err = errors.Join(err, violation.Draw(page, f.Events))
		}
	}
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content.Bytes(), 0o644))
	}
	return err
}

func (f Failure) summary() *bytes.Buffer {
	text := new(bytes.Buffer)
	fmt.Fprintf(text, "%s\n\nTimes count from %s.\n\n", f.Replay, f.Started.Format(time.RFC3339Nano))
	for _, note := range f.Notes {
		fmt.Fprintln(text, note)
	}
	for _, event := range f.Events {
		fmt.Fprintf(text, "  %s: %s to %s\n", event.What, f.clock(event.Begin), f.clock(event.End))
	}
	for i, violation := range f.Violations {
		fmt.Fprintf(text, "\n%d. %s\n", i+1, violation)
	}
	return text
}

// clock gives a moment as the operations do, and as the logs do.
func (f Failure) clock(at time.Duration) string {
	return fmt.Sprintf("%.3fs (%s)", at.Seconds(), f.Started.Add(at).Format("15:04:05.000"))
}
