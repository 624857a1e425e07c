// Package statuspage draws one sentinel's view of a group as a read-only web page.
package statuspage

import (
	"bytes"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/quoted"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/version"
	"github.com/holdfast-kv/holdfast/internal/process/health"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

//go:embed page.html page.css page.js icon.svg
var files embed.FS

// policy keeps even markup that got through from running or loading anything.
const policy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'"

const shownRecords = 20

var layout = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page.html").Funcs(template.FuncMap{
		"text": quoted.Printable, "lines": lines, "bytes": health.ByteSize, "count": count, "words": words, "proxy": health.ProxyStanding,
		"took": func(f health.Failover) time.Duration { return f.Ended.Sub(f.Began).Round(time.Millisecond) },
	}).ParseFS(files, "page.html"))
})

// A Page is an http.Handler.
type Page struct {
	// Self is the sentinel's id.
	Self string
	// Status has no Group for an unknown name.
	Status func(group string) message.StatusReply
	// History returns a group's records, oldest first.
	History func(group string) []message.Record
	// Failovers returns the latest, newest first.
	Failovers func(topology.GroupID) []health.Failover
}

func (p Page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	switch r.URL.Path {
	case "/":
		p.serveGroup(w, r.URL.Query().Get("group"))
	case "/page.css", "/page.js", "/icon.svg":
		http.ServeFileFS(w, r, files, r.URL.Path)
	default:
		http.NotFound(w, r)
	}
}

func (p Page) serveGroup(w http.ResponseWriter, name string) {
	status := p.Status(name)
	if name == "" && len(status.Groups) > 0 {
		status = p.Status(status.Groups[0])
	}
	var page bytes.Buffer
	if err := layout().Execute(&page, p.newView(name, status)); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if name != "" && status.Group == nil {
		w.WriteHeader(http.StatusNotFound)
	}
	_, _ = page.WriteTo(w) // The browser may have left.
}

// A view is all that the template shows.
type view struct {
	Self, Version, Asked string
	Groups               []string
	Sentinels            []message.SentinelStatus
	// Group is nil if there is none to show, and then so is the rest.
	Group             *health.Group
	Keys, MemoryBytes int64
	Nodes, NodesUp    int
	SentinelsUp       int
	// Troubled are the shards that are not plainly well.
	Troubled  []health.Shard
	Map       slotMap
	Jobs      []health.Job
	Failovers []health.Failover
	// History has the newest first.
	History []message.Record
}

func (p Page) newView(asked string, status message.StatusReply) view {
	v := view{Self: p.Self, Version: version.Holdfast, Asked: asked, Groups: status.Groups, Sentinels: status.Sentinels}
	if status.Group == nil {
		return v
	}
	v.Group, v.Failovers = new(health.OfGroup(status)), p.Failovers(status.Group.ID)
	history := p.History(status.Group.Name)
	v.History = slices.Clone(history[max(0, len(history)-shownRecords):])
	slices.Reverse(v.History)
	v.Map = newSlotMap(status.Group, v.Group.Shards)
	nodes := slices.Clone(v.Group.Spares)
	for _, shard := range v.Group.Shards {
		v.Keys, v.MemoryBytes = v.Keys+shard.Master.Keys, v.MemoryBytes+shard.Master.MemoryBytes
		nodes = append(append(nodes, shard.Master), shard.Replicas...)
		if shard.State != health.OK || shard.Warning != "" || shard.Reservation != nil {
			v.Troubled = append(v.Troubled, shard)
		}
	}
	slices.SortStableFunc(v.Troubled, func(a, b health.Shard) int { return b.State.Severity() - a.State.Severity() })
	v.Nodes = len(nodes)
	v.NodesUp = len(slices.DeleteFunc(nodes, func(n health.Node) bool { return !n.Up }))
	v.SentinelsUp = len(slices.DeleteFunc(slices.Clone(v.Sentinels), func(s message.SentinelStatus) bool { return s.Down }))
	for _, job := range slices.Backward(status.Group.Jobs) {
		v.Jobs = append(v.Jobs, health.OfJob(status, &job))
	}
	return v
}

func lines(text string) (printable []string) {
	for line := range strings.Lines(text) {
		printable = append(printable, quoted.Printable(strings.TrimSpace(line)))
	}
	return printable
}

// count groups the digits of a number that is not negative.
func count(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}

func words(state health.State) string { return strings.ReplaceAll(string(state), "-", " ") }
