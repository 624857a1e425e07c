package config

func (n *Node) importModeTable() table {
	return table{
		{name: "import-mode", value: yesNo(&n.ImportMode), initial: "no",
			help: "Evict nothing, and delete an expired key only for a write to it, while a tool copies another server's writes here. " +
				"Set it on the replicas too, or a failover ends it. `holdfast import` does not need it."},
	}
}
