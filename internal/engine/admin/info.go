package admin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/quoted"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
)

func (h *host) infoFamily() Family {
	return Family{Group: "server", Commands: []Spec{
		{Name: "info", Arity: -1, Flags: anyTime | allKeys, Categories: acl.Dangerous, RunAdmin: h.info,
			Tips:   dispatch.PerShard,
			Syntax: "[section ...]", Summary: "Describes the node.",
			Differs: "It adds fields that start with `holdfast_`, and [leaves some out](monitoring.md#info)."},
	}}
}

// Info collects the lines of INFO.
type Info struct {
	text   strings.Builder
	census *census
}

var infoLineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

// Add writes a field. A bool becomes 1 or 0, and a float64 gets two decimals.
func (i *Info) Add(name string, value any) {
	switch v := value.(type) {
	case bool:
		value = map[bool]int{true: 1}[v]
	case float64:
		value = fmt.Sprintf("%.2f", v)
	}
	i.text.WriteString(quoted.Printable(infoLineBreaks.Replace(fmt.Sprintf("%s:%v", name, value))) + "\r\n")
}

// addZeros writes counts of things that never happen here.
func (i *Info) addZeros(names string) {
	for name := range strings.FieldsSeq(names) {
		i.text.WriteString(name + ":0\r\n")
	}
}

// addPercent writes a part of a whole.
func (i *Info) addPercent(name string, part, whole int64) {
	i.Add(name, fmt.Sprintf("%.2f%%", percent(part, whole)))
}

func percent(part, whole int64) float64 { return 100 * float64(part) / float64(max(whole, 1)) }

// addBytes writes a size, and a second field that shows it to people.
func (i *Info) addBytes(name string, bytes int64) {
	i.Add(name, bytes)
	i.Add(name+"_human", humanBytes(bytes))
}

type infoSection struct {
	title string
	// fill may be nil if the node has all the fields.
	fill func(*Call, *Info)
	// onRequest leaves the section out of the default ones.
	onRequest bool
}

func (h *host) infoSections() []infoSection {
	return []infoSection{
		{title: "Server", fill: h.serverInfo},
		{title: "TLS", fill: h.tlsInfo, onRequest: true},
		{title: "Clients", fill: h.clientsInfo},
		{title: "Memory", fill: h.memoryInfo},
		{title: "Persistence", fill: persistenceInfo},
		{title: "Stats", fill: h.statsInfo},
		{title: "Replication"},
		{title: "CPU", fill: cpuInfo},
		{title: "Hotkeys", fill: hotKeysInfo},
		{title: "Modules"},
		{title: "Commandstats", fill: commandStatsInfo, onRequest: true},
		{title: "Errorstats", fill: errorStatsInfo},
		{title: "Latencystats", fill: latencyStatsInfo, onRequest: true},
		{title: "Cluster", fill: func(c *Call, info *Info) { info.Add("cluster_enabled", c.Settings().ClusterEnabled) }},
		{title: "Cluster Info", fill: h.clusterStateInfo, onRequest: true},
		{title: "Keyspace", fill: keyspaceInfo},
	}
}

func (h *host) info(c *Call) error {
	c.FlushStats()
	asked := func(name string) bool {
		return slices.ContainsFunc(c.Args[1:], func(arg []byte) bool { return parse.Is(arg, strings.ToUpper(name)) })
	}
	all, defaults := asked("all") || asked("everything"), len(c.Args) == 1 || asked("default")
	var info Info
	for _, section := range h.infoSections() {
		if !all && !(defaults && !section.onRequest) && !asked(strings.ReplaceAll(section.title, " ", "_")) {
			continue
		}
		if info.text.Len() > 0 {
			info.text.WriteString("\r\n")
		}
		info.text.WriteString("# " + section.title + "\r\n")
		if section.fill != nil {
			section.fill(c, &info)
		}
		if more := h.Info[strings.ToLower(section.title)]; more != nil {
			more(&info)
		}
	}
	c.Reply.Verbatim("txt", info.text.String())
	return nil
}
