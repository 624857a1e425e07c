package dispatch

import "github.com/holdfast-kv/holdfast/internal/base/config"

// followImportMode makes import-mode, and a standby, count as a loader. A tool that copies another server's
// writes may be behind it, and may yet give a key more time.
func (x *Expiry) followImportMode(settings *config.Live[config.Node]) {
	count := func(settings *config.Node) int32 {
		if settings.ImportMode || settings.IsStandby() {
			return 1
		}
		return 0
	}
	x.loaders.Add(count(settings.Get()))
	settings.OnChange(func(old, next *config.Node) error {
		x.loaders.Add(count(next) - count(old))
		return nil
	})
}

// SeesExpired reports whether the command takes keys and fields as they are, whatever their
// deadlines, because another server decides when they go.
func (c *Call) SeesExpired() bool {
	return c.Replayed() || c.client.profile.ImportSource && c.settings.ImportMode
}
