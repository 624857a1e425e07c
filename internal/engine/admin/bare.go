package admin

import (
	"log/slog"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/lua/script"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// NewBareEngine returns an engine outside a cluster, with all commands and no data, that never
// starts. It serves as a table of commands, or to work out what they do. It must be closed.
func NewBareEngine(databases int) *dispatch.Engine {
	settings := config.Default[config.Node]()
	settings.Databases, settings.NotifyKeyspaceEvents = databases, ^config.Events(0)
	return newBare(settings, nil)
}

// NewBareReplica is NewBareEngine for a dispatch.Applier. Without scripts it keeps its keys by slot, and takes no FUNCTION.
func NewBareReplica(databases int, scripts *script.Engine) *dispatch.Engine {
	settings := config.Default[config.Node]()
	settings.Databases, settings.ClusterDatabases, settings.ClusterEnabled = databases, databases, scripts == nil
	engine := newBare(settings, scripts)
	engine.SetState(dispatch.State{Role: dispatch.Replica})
	return engine
}

func newBare(settings *config.Node, scripts *script.Engine) *dispatch.Engine {
	settings.AppendOnly, settings.DisableHugePages = false, true
	engine := dispatch.New(config.NewLive(settings), log.New(1), slog.New(slog.DiscardHandler))
	if err := Install(engine, Roles{}.Extend(Node{Scripts: scripts})); err != nil {
		panic("admin: the default settings are refused: " + err.Error())
	}
	return engine
}
