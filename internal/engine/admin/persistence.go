package admin

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/persist/aof"
	"github.com/holdfast-kv/holdfast/internal/persist/saver"
)

// Files is what the commands about a node's data files work with.
type Files struct {
	Saver    *saver.Saver
	AOF      *aof.Writer
	Progress *LoadProgress
	// LastLoaded holds the number of keys in the last snapshot that was loaded.
	LastLoaded *atomic.Int64
}

// LoadProgress counts the bytes that a starting node has loaded. To write to it adds to them.
type LoadProgress struct {
	Total, Loaded atomic.Int64
	// began is in Unix milliseconds, or 0.
	began atomic.Int64
}

// Begin notes the start of a load of so many bytes.
func (p *LoadProgress) Begin(total int64) {
	p.Total.Store(total)
	p.began.Store(time.Now().UnixMilli())
}

func (p *LoadProgress) Write(loaded []byte) (int, error) {
	p.Loaded.Add(int64(len(loaded)))
	return len(loaded), nil
}

func (f Files) family() Family {
	const saves = admin | noScript | dispatch.NoAsyncLoading
	return Family{Group: "server", Commands: []Spec{
		{Name: "save", Arity: 1, Flags: saves | dispatch.NoMulti, RunAdmin: f.save,
			Summary: "Saves a snapshot, and replies when it is on disk.", Differs: "It blocks only its own connection."},
		{Name: "bgsave", Arity: -1, Flags: saves, RunAdmin: f.bgsave, Syntax: "[SCHEDULE | CANCEL]",
			Summary: "Starts to save a snapshot.",
			Differs: "The snapshot shows a moment soon after the reply, once no other snapshot runs."},
		{Name: "bgrewriteaof", Arity: 1, Flags: saves, RunAdmin: f.bgrewriteaof,
			Summary: "Starts to replace the append-only file by a snapshot and the writes after it."},
		{Name: "lastsave", Arity: 1, Flags: anyTime | fast, Categories: acl.Admin | acl.Dangerous, Tips: dispatch.Nondeterministic, RunAdmin: f.lastsave,
			Summary: "Returns when the last snapshot was saved."},
	}}
}

func (f Files) save(c *Call) error {
	c.FlushStats()
	job, err := f.Saver.Begin(false)
	if err != nil {
		return err
	}
	c.Wait(func(ctx context.Context) {
		select {
		case <-job.Done:
			err = job.Err
		case <-ctx.Done():
			err = resp.Error("UNBLOCKED the save goes on in the background")
		}
	})
	c.Reply.OK()
	return err
}

func (f Files) bgsave(c *Call) error {
	o := parse.Options(c.Args[1:])
	schedule := o.Flag("SCHEDULE")
	cancel := !schedule && o.Flag("CANCEL")
	switch {
	case o.More():
		return parse.ErrSyntax
	case cancel && f.Saver.Cancel() == nil:
		return resp.Error("ERR Background saving is currently not in progress or scheduled")
	case cancel:
		c.Reply.Status("Background saving cancelled")
		return nil
	}
	c.FlushStats()
	if _, err := f.Saver.Begin(schedule); c.Nested() && err == nil || schedule && errors.Is(err, saver.ErrBusy) {
		c.Reply.Status("Background saving scheduled")
	} else if err == nil {
		c.Reply.Status("Background saving started")
	} else {
		return err
	}
	return nil
}

func (f Files) bgrewriteaof(c *Call) error {
	if c.Nested() {
		c.Reply.Status("Background append only file rewriting scheduled")
	} else {
		c.Reply.Status("Background append only file rewriting started")
	}
	return f.AOF.Rewrite()
}

func (f Files) lastsave(c *Call) error {
	c.Reply.Int64(f.Saver.Status().Saved.Unix())
	return nil
}

func (f Files) info(info *Info) {
	dump, file := f.Saver.Status(), f.AOF.Status()
	info.Add("rdb_changes_since_last_save", dump.Unsaved)
	info.Add("rdb_bgsave_in_progress", dump.Saving)
	info.Add("rdb_last_save_time", dump.Saved.Unix())
	info.Add("rdb_last_bgsave_status", okOrErr(dump.Failure))
	info.Add("rdb_last_bgsave_time_sec", wholeSeconds(dump.Took))
	info.Add("rdb_current_bgsave_time_sec", secondsRunning(dump.Saving, dump.Began))
	info.Add("rdb_saves", dump.Saves)
	info.Add("rdb_saves_consecutive_failures", dump.Failures)
	info.Add("rdb_last_load_keys_loaded", f.LastLoaded.Load())
	info.Add("rdb_last_load_keys_expired", 0) // They are loaded, and expire afterwards.
	info.Add("aof_enabled", file.Enabled)
	info.Add("aof_rewrite_in_progress", file.Rewriting)
	info.Add("aof_rewrite_scheduled", 0)
	info.Add("aof_last_rewrite_time_sec", wholeSeconds(file.LastRewrite))
	info.Add("aof_current_rewrite_time_sec", secondsRunning(file.Rewriting, file.RewriteBegan))
	info.Add("aof_last_bgrewrite_status", okOrErr(file.RewriteFailure))
	info.Add("aof_rewrites", file.Rewrites)
	info.Add("aof_rewrites_consecutive_failures", file.RewriteFailures)
	info.Add("aof_last_write_status", okOrErr(file.Failure))
	if file.Enabled {
		info.Add("aof_current_size", file.Size)
		info.Add("aof_base_size", file.SizeAtRewrite)
		info.Add("aof_pending_rewrite", 0)
		info.Add("aof_kept_size", file.KeptBytes)
	}
	f.Progress.describe(info)
}

func (p *LoadProgress) describe(info *Info) {
	total, loaded, began := p.Total.Load(), p.Loaded.Load(), time.UnixMilli(p.began.Load())
	if loaded >= total {
		return
	}
	info.Add("loading_start_time", began.Unix())
	info.Add("loading_total_bytes", total)
	info.Add("loading_loaded_bytes", loaded)
	info.Add("loading_loaded_perc", 100*float64(loaded)/float64(total))
	info.Add("loading_eta_seconds", int64(time.Since(began).Seconds()*float64(total-loaded)/float64(max(loaded, total/1000, 1))))
}

func okOrErr(err error) string {
	if err != nil {
		return "err"
	}
	return "ok"
}

func secondsRunning(running bool, began time.Time) int64 {
	if !running || began.IsZero() {
		return -1
	}
	return wholeSeconds(time.Since(began))
}
