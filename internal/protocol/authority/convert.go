package authority

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// maxDatabases is the most that a node can have.
const maxDatabases = 1024

// convert begins a conversion, or with Done ends it.
func convert(group *topology.Group, next topology.Conversion) error {
	switch {
	case next.Done && group.Cluster && group.Conversion.Running():
		group.Conversion.Done = true
	case next.Done, group.Cluster, group.Conversion.Running():
		return errNoChange
	case group.Level < topology.LevelConversion:
		return refuse("group %q is at feature level %d, and this needs %d: upgrade all its nodes and sentinels", group.Name, group.Level, topology.LevelConversion)
	case len(group.Shards) == 0 || len(group.Shards[0].Replicas) == 0:
		return refuse("group %q has no replica that could take over as a node of a cluster", group.Name)
	case next.Databases < 1 || next.Databases > maxDatabases:
		return refuse("a node has from 1 to %d databases", maxDatabases)
	default:
		group.Conversion = next
	}
	return nil
}

// mustReload reports whether a new run has another layout than the group needs. It is not
// registered, so it can be given no place, and learns from the reply what to start again as.
func (r *Register) mustReload(group *topology.Group) bool {
	known := group.Node(r.Request.Member.Node)
	return group.Level >= topology.LevelConversion && r.Request.Converted != group.Conversion.Databases && (known == nil || known.Run != r.Request.Member.Run)
}

// convertBy makes the group a cluster if its new master is converted. It returns who may stay in the in-sync set.
func (a *Appoint) convertBy(group *topology.Group) (inSync []topology.Member, err error) {
	switch {
	case group.Conversion.Databases == 0 || group.Unconverted(a.Master.Node) && !group.Cluster:
		return a.InSync, nil
	case group.Unconverted(a.Master.Node):
		return nil, ErrStale // It is about to reload, and its next run will do.
	}
	group.Cluster = true
	// The others follow no master of a cluster, which would wait for them.
	return slices.DeleteFunc(slices.Clone(a.InSync), func(m topology.Member) bool { return group.Node(m.Node) != nil && group.Unconverted(m.Node) }), nil
}

// mayGrow refuses more shards, and changes of slots, to a group that is no cluster yet.
func mayGrow(group *topology.Group) error {
	switch {
	case group.Conversion.Running():
		return refuse("group %q is still becoming a cluster\nTo follow that, run: holdfast convert", group.Name)
	case !group.Cluster:
		return refuse("group %q is no cluster, so it has one shard\nTo make it one, run: holdfast convert", group.Name)
	}
	return nil
}
