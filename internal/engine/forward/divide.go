package forward

import (
	"github.com/holdfast-kv/holdfast/internal/engine/admin"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/span"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
)

// maxScratches bounds the jobs that are evaluated at once, and so the copies of values that are unpacked.
const maxScratches = 4

// A scratch is nil until it is first used.
type scratch struct {
	*dispatch.Scratch
	databases int
}

// Divide implements session.Divider.
func (l *lane) Divide(s *session.Session, job *session.Job, commands, exec []byte) {
	job.Driver = span.Divide(l.forwarder.catalog.Load().engine, job, commands, exec, s.Traits().Has(session.RESP3))
}

// Evaluate implements session.Divider.
func (l *lane) Evaluate(s *session.Session, job *session.Job) {
	f := l.forwarder
	if f.ctx.Err() != nil {
		return
	}
	f.running.Go(func() {
		f.evaluate(job.Driver.(*span.Plan))
		l.mu.Lock()
		defer l.unlock()
		l.router.Evaluated(s, job)
	})
}

func (f *Forwarder) evaluate(plan *span.Plan) {
	free := <-f.scratches
	defer func() { f.scratches <- free }()
	if databases := f.catalog.Load().databases; free.databases != databases {
		free.close()
		free = scratch{dispatch.NewScratch(admin.NewBareEngine(databases)), databases}
	}
	plan.Evaluate(free.Scratch)
}

func (s scratch) close() {
	if s.Scratch != nil {
		s.Close()
	}
}

// Combine implements session.Divider.
func (l *lane) Combine(_ *session.Session, job *session.Job) (reply, rewritten []byte) {
	return job.Driver.(*span.Plan).Combine()
}
