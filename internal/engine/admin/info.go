package admin

import (
	"fmt"
	"slices"
	"strconv"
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
	text   []byte
	census *census
}

const usualInfoBytes = 8 << 10

var infoLineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

// Add writes a field. A bool becomes 1 or 0, and a float64 gets two decimals.
func (i *Info) Add(name string, value any) {
	i.text = append(appendInfoText(i.text, name), ':')
	switch v := value.(type) {
	case int:
		i.text = strconv.AppendInt(i.text, int64(v), 10)
	case int64:
		i.text = strconv.AppendInt(i.text, v, 10)
	case float64:
		i.text = strconv.AppendFloat(i.text, v, 'f', 2, 64)
	case string:
		i.text = appendInfoText(i.text, v)
	case bool:
		if i.text = append(i.text, '0'); v {
			i.text[len(i.text)-1] = '1'
		}
	default:
		i.text = appendInfoText(i.text, fmt.Sprint(v))
	}
	i.write("\r\n")
}

func (i *Info) write(text string) { i.text = append(i.text, text...) }

// appendInfoText keeps users' text on its line. Plain text, as nearly all is, takes the short way.
func appendInfoText(line []byte, text string) []byte {
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' {
			return append(line, quoted.Printable(infoLineBreaks.Replace(text))...)
		}
	}
	return append(line, text...)
}

// addZeros writes counts of things that never happen here.
func (i *Info) addZeros(names string) {
	for name := range strings.FieldsSeq(names) {
		i.Add(name, 0)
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
	info := Info{text: make([]byte, 0, usualInfoBytes)}
	for _, section := range h.infoSections() {
		if !all && !(defaults && !section.onRequest) && !asked(strings.ReplaceAll(section.title, " ", "_")) {
			continue
		}
		if len(info.text) > 0 {
			info.write("\r\n")
		}
		info.write("# " + section.title + "\r\n")
		if section.fill != nil {
			section.fill(c, &info)
		}
		if more := h.Info[strings.ToLower(section.title)]; more != nil {
			more(&info)
		}
	}
	c.Reply.Verbatim("txt", string(info.text))
	return nil
}
