package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/holdfast-kv/holdfast/internal/base/config"
)

// Listening is for a process that has its ports, and so will not take the pidfile of one that
// runs. The process calls stopped when it ends.
func Listening(settings *config.Common, logger *slog.Logger) (stopped func()) {
	if !settings.BindIsGiven && (!settings.ProtectedMode || settings.RequirePass != "") && settings.HasTCP() {
		logger.Info("listening on loopback only, where Redis would listen everywhere; to reach this process from elsewhere, add --bind '* -::*'")
	}
	path := settings.Path(settings.Process.PIDFile)
	if path == "" {
		return func() {}
	}
	// Redis's stock file names a directory that only root may write to, and Redis goes on too.
	if err := os.WriteFile(path, fmt.Appendln(nil, os.Getpid()), 0o644); err != nil {
		logger.Warn("cannot write pidfile", "error", err)
		return func() {}
	}
	return func() { _ = os.Remove(path) } // Someone may have removed it already.
}

// Ready tells whoever started the process that it serves. The process calls stopping once it is sure to end.
func Ready(ctx context.Context, settings *config.Common, logger *slog.Logger) (stopping func()) {
	if starter := starterOf(ctx); starter != nil {
		starter.report(nil)
	}
	notify := func(state string) {
		if settings.Process.Supervisor() == "no" {
			return
		}
		if _, err := systemd.SdNotify(false, state); err != nil {
			logger.Warn("cannot notify systemd", "error", err)
		}
	}
	notify("STATUS=Ready to accept connections\n" + systemd.SdNotifyReady)
	return func() { notify(systemd.SdNotifyStopping) }
}
