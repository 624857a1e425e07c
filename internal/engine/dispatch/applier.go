package dispatch

import (
	"fmt"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// An Applier runs the commands of a master's log on its replica. It logs nothing,
// expires nothing, and is never refused or paused. One goroutine uses it.
type Applier struct {
	client *Client
	reply  resp.Writer
	lanes  *lanes
}

// NewApplier returns an applier with a database selected.
func (e *Engine) NewApplier(db int) *Applier { return e.newApplier(fromMaster, db) }

func (e *Engine) newApplier(from origin, db int) *Applier {
	a := new(Applier)
	a.client = e.newClient(from, 0, &a.reply)
	a.client.profile.DB = max(db, 0)
	return a
}

// DB returns the selected database.
func (a *Applier) DB() int { return a.client.profile.DB }

// Apply runs all the commands. A transaction takes effect at its EXEC, which may
// come in a later call. The error tells of the first command that failed, after
// which the replica may differ from its master. At one that is Unfit it stops, and
// the applier is of no more use. A loader stops at any failure.
func (a *Applier) Apply(commands []resp.Command) (err error) {
	defer a.client.EndBatch()
	// The next call may never come, or come from another link.
	defer a.letGo()
	a.client.call.Reply = &a.reply // Background work on the same client leaves none.
	for len(commands) > 0 {
		if count := a.applyInLanes(commands); count > 0 {
			commands = commands[count:]
			continue
		}
		batch := commands[:min(len(commands), resp.MaxBatch)]
		commands = commands[len(batch):]
		a.client.PlanBatch(batch)
		a.client.BeginBatch()
		for i, command := range batch {
			if err := a.screen(a.client.batch.plans[i].spec, command.Args); err != nil {
				return Unfit{err}
			}
			a.client.Run(command)
			a.reply.Buffer = resp.Recycle(a.reply.Buffer)
			if a.client.failure != nil && a.client.origin == fromLoader {
				return a.client.failure
			}
		}
	}
	return a.client.failure
}

func (a *Applier) letGo() {
	a.client.batch.empty()
	if a.lanes != nil {
		a.lanes.commands, a.lanes.plans = nil, nil
	}
	a.client.call.Args, a.client.call.keys, a.client.failure = nil, nil, nil
}

// Unfit is the error for a command that this node can never run, whatever its data.
type Unfit struct{ error }

// screen comes before a transaction begins to run, and before the commands after a SELECT
// could run in the wrong database.
func (a *Applier) screen(spec *Spec, args [][]byte) error {
	e := a.client.engine
	switch {
	case spec == nil:
		return fmt.Errorf("unknown command %q", clip(args[0], maxNameBytes))
	case !spec.Accepts(len(args)):
		return fmt.Errorf("the command %q is unknown with %d arguments", spec.fullName, len(args)-1)
	case spec.fullName == "select":
		if _, exists := e.parseDB(args[1]); !exists {
			return e.ErrNoDatabase(string(clip(args[1], maxNameBytes)))
		}
	}
	return nil
}

// ErrNoDatabase says that another server's data uses a database which this node lacks.
func (e *Engine) ErrNoDatabase(db string) error {
	setting := "databases"
	if e.Settings.Get().ClusterEnabled {
		setting = "cluster-databases"
	}
	return fmt.Errorf("the data uses database %s, and this node has only %d: raise its setting %s", db, e.Data.Databases(), setting)
}
