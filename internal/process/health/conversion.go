package health

import (
	"fmt"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// Conversion says what a single shard that is becoming a cluster waits for. It is empty for any other group.
func Conversion(group *topology.Group) string {
	if !group.Conversion.Running() {
		return ""
	}
	shard := &group.Shards[0]
	next := group.NextToConvert(shard)
	switch straggler := group.Straggler(shard, next); {
	case group.Cluster:
		return fmt.Sprintf("%s is to serve as the cluster's master, and to share its function libraries", group.Node(shard.Master.Node).Addr())
	case straggler != "" && group.Node(straggler).Down:
		return fmt.Sprintf("%s is down\nBring it back, or run: holdfast remove-node %[1]s", group.Node(straggler).Addr())
	case straggler != "":
		return fmt.Sprintf("%s is to load its data and get in sync", group.Node(straggler).Addr())
	case next != "":
		return fmt.Sprintf("%s is to save its data and start again", group.Node(next).Addr())
	}
	return fmt.Sprintf("%s is to hand over to a replica whose priority is not 0", group.Node(shard.Master.Node).Addr())
}
