package cli

import (
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// A meter shows how many slots or keys have moved: as a bar on a terminal, and elsewhere as lines.
type meter struct {
	streams
	verb, noun   string
	total, moved int
	trouble      string
	progress     *mpb.Progress
	bar          *mpb.Bar
}

func newMeter(std streams, verb, noun string, total int) *meter {
	m := &meter{streams: std, verb: verb, noun: noun, total: total}
	if std.isTerminal() {
		m.progress = mpb.New(mpb.WithOutput(std.out))
		// With a total of its own the bar would end by itself, and could take no more lines.
		m.bar = m.progress.AddBar(0, mpb.PrependDecorators(decor.CountersNoUnit("%d/%d "+noun+"s")), mpb.AppendDecorators(decor.Elapsed(decor.ET_STYLE_GO)))
		m.bar.SetTotal(int64(total), false)
		m.out = m.progress
	}
	return m
}

func (m *meter) show(moved, inFlight int, trouble string) {
	if trouble != m.trouble && trouble != "" {
		streams{out: m.out}.printf("Held up: %s\n", trouble)
	}
	if m.bar != nil {
		m.bar.SetCurrent(int64(moved + inFlight))
	} else if moved != m.moved {
		m.printf("%s %d of %s.\n", m.verb, moved, plural(m.total, m.noun))
	}
	m.moved, m.trouble = moved, trouble
}

func (m *meter) close() {
	if m.bar != nil {
		m.bar.Abort(false)
		m.progress.Wait()
	}
}

// countKeys shows a counter until stop is called.
func countKeys(std streams, verb string, total int64, count *atomic.Int64) (stop func()) {
	meter := newMeter(std, verb, "key", int(total))
	interval := time.Second
	if std.isTerminal() {
		interval /= 10
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		defer meter.close()
		for {
			select {
			case <-stopping:
				if std.isTerminal() {
					meter.show(int(min(count.Load(), total)), 0, "")
				}
				return
			case <-time.After(interval):
				meter.show(int(min(count.Load(), total)), 0, "")
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}
