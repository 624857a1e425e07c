package admin

import (
	"log/slog"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// NewBareEngine returns an engine outside a cluster, with all commands and no data, that never
// starts. It serves as a table of commands, or to work out what they do. It must be closed.
func NewBareEngine(databases int) *dispatch.Engine {
	settings := config.Default[config.Node]()
	settings.Databases, settings.AppendOnly, settings.DisableHugePages, settings.NotifyKeyspaceEvents = databases, false, true, ^config.Events(0)
	engine := dispatch.New(config.NewLive(settings), log.New(1), slog.New(slog.DiscardHandler))
	if err := Install(engine, Roles{}.Extend(Node{})); err != nil {
		panic("admin: the default settings are refused: " + err.Error())
	}
	return engine
}
