package config

// The settings that the holdfast command gives a whole group. Neither goes from an archive into another group.
const (
	ArchiveBacklogSetting = "archive-backlog-size"
	StandbySetting        = "standby"
)

// A Standby says whether a group takes its writes from an archive, and not from clients.
type Standby string

// Only with NoStandby do clients write.
const (
	NoStandby Standby = "no"
	Following Standby = "following"
	Promoting Standby = "promoting"
)

// Archived reports whether the node keeps its log fit for an archive.
func (n *Node) Archived() bool { return n.ArchiveBacklogBytes > 0 && n.Managed() }

// BacklogSize returns how much of the log stays in memory. Without an append-only file, that is all that
// an archiver can come back for.
func (n *Node) BacklogSize() int64 {
	if !n.Archived() || n.AppendOnly {
		return n.ReplBacklogSize
	}
	return max(n.ReplBacklogSize, n.within(min(n.ArchiveBacklogBytes, 256<<20), 8))
}

// IsStandby reports whether the node is closed to its clients' writes.
func (n *Node) IsStandby() bool { return n.Standby != NoStandby }

func (n *Node) archiveTable() table {
	return table{
		{name: ArchiveBacklogSetting, value: size(&n.ArchiveBacklogBytes, 0), initial: "0",
			help: "How much of its log a node keeps for an archiver that is away. Above 0, a master also notes the time in its log. " +
				"`holdfast archive` sets it to 1 GB for the whole group."},
		{name: StandbySetting, value: oneOf(&n.Standby, "no", "following", "promoting"), initial: "no",
			help: "Unless this is `no`, clients cannot write, and no key expires or is evicted. " +
				"`holdfast restore --follow` and `holdfast promote` set it for the whole group."},
	}
}
