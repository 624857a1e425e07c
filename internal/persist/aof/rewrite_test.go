package aof

import (
	"context"
	"io"
	"log/slog"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/disk"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// A node takes clients once its files are complete, and their BGREWRITEAOF must not be refused.
func TestTheFirstRewriteIsOverWhenTheFilesAreComplete(t *testing.T) {
	settings := config.Default[config.Node]()
	settings.Dir = t.TempDir()
	writes := log.New(1 << 20)
	writes.Enable()
	var w *Writer
	first := make(chan Status, 1)
	w = New(Config{
		Settings: settings, FS: disk.OS{}, Log: writes, Logger: slog.New(slog.DiscardHandler), Run: "r",
		Reserve: func() error { return nil },
		Save: func(_ context.Context, _ io.Writer, atPoint func(log.Point)) error {
			atPoint(log.Point{})
			return nil
		},
		// This runs within the change of status, so it sees what the quickest client could.
		Synced:  func() { first <- w.snapshot() },
		Changed: func() { first <- w.snapshot() },
	})
	if err := w.Start(nil, Loaded{}); err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	if status := <-first; !status.Complete || status.Rewriting || status.Rewrites != 1 {
		t.Errorf("%+v", status)
	}
}
