package admin

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/base/quoted"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/replication"
)

func (h *host) infoFamily() Family {
	sections := h.infoSections()
	return Family{Group: "server", Commands: []Spec{
		{Name: "info", Arity: -1, Flags: anyTime | dispatch.Roving, Categories: acl.Dangerous, RunAdmin: func(c *Call) error { return info(c, sections) },
			Tips:   dispatch.PerShard,
			Syntax: "[section ...]", Summary: "Describes the node.",
			Differs: "It adds fields that start with `holdfast_`, and [leaves some out](monitoring.md#info)."},
	}}
}

// Info collects the lines of INFO.
type Info struct {
	text        []byte
	census      *census
	replication *replication.Status
	// proxied says that the client came through a proxy.
	proxied bool
	// failure replaces the reply.
	failure error
}

var infos = sync.Pool{New: func() any { return new(Info) }}

// Add writes a field, whose name is plain text. A bool becomes 1 or 0, and a float64 gets two decimals.
func (i *Info) Add(name string, value any) {
	i.text = append(append(i.text, name...), ':')
	switch v := value.(type) {
	case int:
		i.text = strconv.AppendInt(i.text, int64(v), 10)
	case int64:
		i.text = strconv.AppendInt(i.text, v, 10)
	case float64:
		i.text = appendFixed(i.text, v, 2)
	case string:
		i.text = appendInfoText(i.text, v)
	case bool:
		if i.text = append(i.text, '0'); v {
			i.text[len(i.text)-1] = '1'
		}
	case fmt.Stringer:
		i.text = appendInfoText(i.text, v.String())
	default:
		i.text = appendInfoText(i.text, fmt.Sprint(v))
	}
	i.write("\r\n")
}

func (i *Info) write(text string) { i.text = append(i.text, text...) }

// writeInt writes a number after its label.
func (i *Info) writeInt(label string, n int64) {
	i.text = strconv.AppendInt(append(i.text, label...), n, 10)
}

// writeFixed is writeInt for a number with so many decimals.
func (i *Info) writeFixed(label string, f float64, decimals int) {
	i.text = appendFixed(append(i.text, label...), f, decimals)
}

// appendFixed is strconv's format 'f', which is slow with a fixed number of decimals.
func appendFixed(text []byte, f float64, decimals int) []byte {
	unit := math.Pow10(decimals)
	scaled := math.Round(f * unit)
	// Near a tie, only the exact digits can tell.
	if !(f >= 0 && scaled < 1e12 && math.Abs(f*unit-scaled) < 0.499) {
		return strconv.AppendFloat(text, f, 'f', decimals, 64)
	}
	text = strconv.AppendInt(text, int64(scaled)/int64(unit), 10)
	point := len(text)
	text = strconv.AppendInt(text, int64(unit)+int64(scaled)%int64(unit), 10)
	text[point] = '.'
	return text
}

// appendInfoText keeps users' text on its line. Plain text, as nearly all is, takes the short way.
func appendInfoText(line []byte, text string) []byte {
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' {
			return append(line, quoted.Printable(resp.OneLine(text))...)
		}
	}
	return append(line, text...)
}

// addZeros writes counts of things that never happen here.
func (i *Info) addZeros(names string) {
	for name := range strings.SplitSeq(names, " ") {
		i.write(name)
		i.write(":0\r\n")
	}
}

// addPercent writes a part of a whole.
func (i *Info) addPercent(name string, part, whole int64) {
	i.write(name)
	i.writeFixed(":", percent(part, whole), 2)
	i.write("%\r\n")
}

func percent(part, whole int64) float64 { return 100 * float64(part) / float64(max(whole, 1)) }

// addBytes writes a size, and a second field that shows it to people.
func (i *Info) addBytes(name string, bytes int64) {
	i.Add(name, bytes)
	i.write(name)
	i.write("_human:")
	i.text = appendHumanBytes(i.text, bytes)
	i.write("\r\n")
}

type infoSection struct {
	title string
	// fill may be nil if the node has all the fields.
	fill func(*Call, *Info)
	// onRequest leaves the section out of the default ones.
	onRequest bool
	// keyword asks for the section, and more adds the node's fields to it.
	keyword string
	more    func(*Info)
}

func (h *host) infoSections() []infoSection {
	sections := []infoSection{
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
		{title: "Cluster", fill: func(c *Call, info *Info) { info.Add("cluster_enabled", c.ShowsCluster()) }},
		{title: "Cluster Info", fill: h.clusterStateInfo, onRequest: true},
		{title: "Keyspace", fill: keyspaceInfo},
	}
	for i, section := range sections {
		sections[i].keyword = strings.ToUpper(strings.ReplaceAll(section.title, " ", "_"))
		sections[i].more = h.Info[strings.ToLower(section.title)]
	}
	return sections
}

func info(c *Call, sections []infoSection) error {
	c.FlushStats()
	asked := func(keyword string) bool {
		return slices.ContainsFunc(c.Args[1:], func(arg []byte) bool { return parse.Is(arg, keyword) })
	}
	all, defaults := asked("ALL") || asked("EVERYTHING"), len(c.Args) == 1 || asked("DEFAULT")
	info := infos.Get().(*Info)
	defer infos.Put(info)
	*info = Info{text: info.text[:0], proxied: c.Proxied()}
	for i := range sections {
		section := &sections[i]
		if !all && !(defaults && !section.onRequest) && !asked(section.keyword) {
			continue
		}
		if len(info.text) > 0 {
			info.write("\r\n")
		}
		info.write("# ")
		info.write(section.title)
		info.write("\r\n")
		if section.fill != nil {
			section.fill(c, info)
		}
		if section.more != nil {
			section.more(info)
		}
	}
	replyText(c.Reply, info.text)
	return info.failure
}

// replyText is Verbatim for text that is in bytes.
func replyText(reply *resp.Writer, text []byte) {
	if reply.RESP3 {
		reply.Verbatim("txt", string(text))
	} else {
		reply.Bulk(text)
	}
}
