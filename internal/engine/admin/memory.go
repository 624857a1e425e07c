package admin

import (
	"bytes"
	"fmt"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-kv/holdfast/internal/base/ceiling"
	"github.com/holdfast-kv/holdfast/internal/base/number"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
)

func (h *host) memoryFamily() Family {
	return Family{Group: "server", Commands: []Spec{
		{Name: "memory", Arity: -2, Summary: "Reports on memory.", Subcommands: []Spec{
			{Name: "usage", Arity: -3, Flags: readOnly, Keys: []dispatch.KeySpec{{Flags: dispatch.RO, Index: 2}}, RunAdmin: memoryUsage,
				Syntax: "key [SAMPLES count]", Summary: "Returns the bytes that a key occupies.", Differs: "The figure is exact, so SAMPLES changes nothing."},
			{Name: "stats", Arity: 2, Flags: dispatch.Roving, RunAdmin: h.memoryStats, Tips: dispatch.PerShard,
				Summary: "Returns figures on the node's memory.", Differs: "It [leaves some fields out](monitoring.md#info)."},
			{Name: "doctor", Arity: 2, RunAdmin: h.memoryDoctor, Tips: dispatch.PerShard,
				Summary: "Describes the node's memory in words."},
			{Name: "malloc-stats", Arity: 2, Flags: loading, RunAdmin: h.memoryDoctor, Tips: dispatch.PerShard,
				Summary: "Is the same as MEMORY DOCTOR."},
			{Name: "purge", Arity: 2, Flags: loading, RunAdmin: memoryPurge, Tips: dispatch.OnAllShards,
				Summary: "Returns free pages to the operating system now."},
		}},
	}}
}

// memoryFigures are in bytes.
type memoryFigures struct {
	// used and peak count against maxmemory; data is the part of used in keys and values.
	used, peak, data int64
	// slabs adds the free room between the data, and goHeap holds buffers and bookkeeping.
	slabs, goHeap, resident int64
	// log is the part of the log that is kept. What exceeds backlog waits for a reader.
	log, backlog int64
	peakAt       time.Time
}

func (h *host) memoryFigures() memoryFigures {
	usage, used := h.engine.Data.Heap().Usage(), h.engine.UsedMemory()
	goHeap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(goHeap)
	peak, peakAt := h.gauges.peak(used)
	start := h.engine.Log.Start()
	kept := max(int64(h.engine.Log.End()-start), 0)
	return memoryFigures{
		used: used, peak: peak, peakAt: peakAt, data: usage.UsedBytes, log: kept, backlog: min(kept, h.engine.Settings.Get().BacklogSize()),
		slabs: usage.HeldBytes, goHeap: int64(goHeap[0].Value.Uint64()), resident: residentBytes(),
	}
}

// statm stays open, since opening a file in /proc takes far longer than reading it. It is nil where there is none.
var statm = sync.OnceValue(func() *os.File {
	file, _ := os.Open("/proc/self/statm")
	return file
})

// residentBytes returns the process's resident set, or zero where there is no /proc.
func residentBytes() int64 {
	var text [48]byte
	// Unlike ReadAt, this does not ask again for the end of the file.
	length, _ := unix.Pread(int(statm().Fd()), text[:], 0)
	_, rest, _ := bytes.Cut(text[:max(length, 0)], []byte(" "))
	resident, _, _ := bytes.Cut(rest, []byte(" "))
	pages, _ := number.ParseInt(resident)
	return pages * int64(os.Getpagesize())
}

func humanBytes(bytes int64) string { return string(appendHumanBytes(nil, bytes)) }

func appendHumanBytes(text []byte, bytes int64) []byte {
	if bytes < 1024 {
		return append(strconv.AppendInt(text, bytes, 10), 'B')
	}
	scaled, units := float64(bytes)/1024, "KMGTPE"
	for ; scaled >= 1024; scaled /= 1024 {
		units = units[1:]
	}
	return append(appendFixed(text, scaled, 2), units[0])
}

func (h *host) memoryInfo(c *Call, info *Info) {
	m := h.memoryFigures()
	pending, freed := c.Engine.Data.BackgroundFrees()
	compacting, _, _ := c.Engine.Compactions().Lengths()
	spooled := h.linkTraffic().Spooled
	info.addBytes("used_memory", m.used)
	info.addBytes("used_memory_rss", m.resident)
	info.addBytes("used_memory_peak", m.peak)
	info.Add("used_memory_peak_time", m.peakAt.Unix())
	info.addPercent("used_memory_peak_perc", m.used, m.peak)
	info.Add("used_memory_startup", dispatch.BaseMemoryBytes)
	info.Add("used_memory_overhead", m.used-m.data)
	info.Add("used_memory_dataset", m.data)
	info.addPercent("used_memory_dataset_perc", m.data, max(m.used-dispatch.BaseMemoryBytes, m.data))
	info.Add("used_memory_go_heap", m.goHeap)
	info.Add("allocator_allocated", m.data)
	info.Add("allocator_resident", m.slabs)
	info.Add("rss_overhead_bytes", m.resident-m.slabs)
	info.addBytes("total_system_memory", ceiling.MachineBytes())
	scripting{h.Scripts}.memoryInfo(info)
	info.addBytes("maxmemory", c.Settings().MemoryLimit())
	info.Add("holdfast_memory_ceiling", c.Settings().Ceiling().Bytes)
	info.Add("holdfast_maxmemory_clients", c.Settings().ClientMemoryLimit())
	info.Add("maxmemory_policy", c.Settings().Eviction.Policy)
	info.Add("mem_fragmentation_ratio", float64(m.resident)/float64(m.used))
	info.Add("mem_fragmentation_bytes", m.resident-m.used)
	info.addZeros("mem_not_counted_for_evict mem_overhead_db_hashtable_rehashing")
	info.Add("mem_replication_backlog", m.backlog)
	info.Add("mem_total_replication_buffers", m.log)
	info.Add("mem_replicas_repl_buffer", spooled)
	info.Add("mem_replica_full_sync_buffer", spooled)
	info.Add("mem_clients_slaves", m.log-m.backlog)
	info.Add("mem_clients_normal", info.clients(c.Engine).bufferBytes)
	info.Add("mem_allocator", "holdfast")
	info.Add("active_defrag_running", compacting)
	info.Add("lazyfree_pending_objects", pending)
	info.Add("lazyfreed_objects", freed)
}

func memoryUsage(c *Call) error {
	for rest := parse.Options(c.Args[3:]); rest.More(); {
		if !rest.With("SAMPLES", 1) {
			return parse.ErrSyntax
		}
		if samples, err := parse.Int(rest.Next()); err != nil {
			return err
		} else if samples < 0 {
			return parse.ErrSyntax
		}
	}
	if v := c.Peek(c.Args[2]); v != nil {
		c.Reply.Int(v.Bytes())
	} else {
		c.Reply.Null()
	}
	return nil
}

func (h *host) memoryStats(c *Call) error {
	databases, err := c.CountKeys()
	if err != nil {
		return err
	}
	m, count := h.memoryFigures(), 0
	for _, counts := range databases {
		count += counts.Keys
	}
	scripts, spooled := h.Scripts.Usage(), h.linkTraffic().Spooled
	c.Reply.MapOf("peak.allocated", m.peak, "total.allocated", m.used, "startup.allocated", dispatch.BaseMemoryBytes,
		"replication.backlog", m.backlog, "replicas.repl.buffer", spooled, "replica.fullsync.buffer", spooled,
		"clients.slaves", m.log-m.backlog, "clients.normal", takeCensus(c.Engine).bufferBytes,
		"lua.caches", scripts.ScriptBytes, "functions.caches", scripts.LibraryBytes, "script.VMs", scripts.EvalMachineBytes+scripts.LibraryMachineBytes,
		"overhead.db.hashtable.rehashing", 0, "overhead.total", m.used-m.data, "db.dict.rehashing.count", 0,
		"keys.count", count, "keys.bytes-per-key", m.data/int64(max(count, 1)),
		"dataset.bytes", m.data, "dataset.percentage", percent(m.data, max(m.used-dispatch.BaseMemoryBytes, m.data)),
		"peak.percentage", percent(m.used, m.peak), "allocator.allocated", m.data, "allocator.resident", m.slabs,
		"rss-overhead.bytes", m.resident-m.slabs, "fragmentation", float64(m.resident)/float64(m.used), "fragmentation.bytes", m.resident-m.used)
	return nil
}

func (h *host) memoryDoctor(c *Call) error {
	m := h.memoryFigures()
	c.Reply.Verbatim("txt", fmt.Sprintf("Keys and values take %s, in slabs of %s. Buffers and bookkeeping take %s. %s is resident.\n",
		humanBytes(m.data), humanBytes(m.slabs), humanBytes(m.goHeap), humanBytes(m.resident)))
	return nil
}

func memoryPurge(c *Call) error {
	c.Engine.Data.Heap().Trim()
	debug.FreeOSMemory()
	c.Reply.OK()
	return nil
}
