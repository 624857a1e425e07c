// Package command declares and handles the commands on data, a file to a family. A handler
// knows nothing of sockets, protocol versions, files or replicas. The commands about a
// connection or the node are in package admin.
package command

import (
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/lua/script"
)

// These are the dispatcher's types, under the names that a table reads best with.
type (
	// A Call is a running command.
	Call = dispatch.Call
	// A Spec describes a command.
	Spec = dispatch.Spec
	// A Family is commands of one group.
	Family = dispatch.Family
)

// Install declares the commands to an engine that has not started.
func Install(engine *dispatch.Engine, scripts *script.Engine) {
	engine.Table.Add(
		stringFamily,
		stringSetFamily,
		stringCompareFamily,
		increxFamily,
		keyFamily,
		objectFamily,
		scanFamily,
		expiryFamily,
		dumpFamily,
		sortFamily,
		hashFamily,
		hashExpiryFamily,
		setFamily,
		setAlgebraFamily,
		listFamily,
		listEndsFamily,
		zsetFamily,
		zsetPopFamily,
		zsetRangeFamily,
		zsetAlgebraFamily,
		streamFamily,
		streamReadFamily,
		streamGroupFamily,
		streamPendingFamily,
		streamInfoFamily,
		streamDeletionFamily,
		streamIdempotenceFamily,
		bitmapFamily,
		bitfieldFamily,
		hyperLogLogFamily,
		geoFamily,
		geoSearchFamily,
		bloomFamily,
		transactionFamily,
		pubSubFamily,
		databaseFamily,
		scripting{scripts, engine.Settings.Get().ClusterEnabled}.family(),
	)
	engine.Hooks.Alarm, engine.Hooks.Warm, engine.Hooks.Sketch = expireParts, warmElements, sketch
	engine.Hooks.Source = func(sha []byte) (source string, known bool) {
		if p := scripts.Script(sha); p != nil {
			return p.Source(), true
		}
		return "", false
	}
}
