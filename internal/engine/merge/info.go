package merge

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// A section holds what the shards say under one title of INFO.
type section struct {
	title string
	// names is in the order of first appearance. values has a field's value from each shard that gave it.
	names  []string
	values map[string][]string
}

func info(_ [][]byte, values []resp.Value) resp.Value {
	var sections []*section
	for _, value := range values {
		var current *section
		for line := range strings.Lines(textOf(value)) {
			line = strings.TrimRight(line, "\r\n")
			if title, isTitle := strings.CutPrefix(line, "# "); isTitle {
				place := slices.IndexFunc(sections, func(s *section) bool { return s.title == title })
				if place < 0 {
					place, sections = len(sections), append(sections, &section{title: title, values: map[string][]string{}})
				}
				current = sections[place]
			} else if name, text, isField := strings.Cut(line, ":"); isField && current != nil {
				if current.values[name] == nil {
					current.names = append(current.names, name)
				}
				current.values[name] = append(current.values[name], text)
			}
		}
	}
	var text strings.Builder
	for i, s := range sections {
		if i > 0 {
			text.WriteString("\r\n")
		}
		fmt.Fprintf(&text, "# %s\r\n", s.title)
		for _, name := range s.names {
			fmt.Fprintf(&text, "%s:%s\r\n", name, s.merged(name))
		}
	}
	return textLike(values[0], text.String())
}

func (s *section) merged(name string) string {
	values := s.values[name]
	switch s.title {
	case "Clients", "Memory", "Persistence", "Stats", "CPU":
		return s.mergedFigure(name)
	case "Keyspace", "Commandstats", "Errorstats", "Latencystats":
		return s.mergedRecord(values)
	}
	return values[0]
}

// mergedFigure is a sum, unless that would mean nothing.
func (s *section) mergedFigure(name string) string {
	values := s.values[name]
	total := func(name string) float64 { return sumOf(s.values[name]) }
	switch name {
	case "connected_clients":
		// Most sessions are attached at every shard.
		return formatLike(total(name)-total("holdfast_sessions")+maxOf(s.values["holdfast_sessions"]), values[0])
	case "holdfast_sessions", "active_clients", "tracking_clients", "pubsub_clients", "maxclients", "paused_timeout_milliseconds",
		"client_recent_max_input_buffer", "client_recent_max_output_buffer", "used_memory_peak_time", "total_system_memory",
		"number_of_cached_scripts", "number_of_functions", "number_of_libraries", "active_defrag_running",
		"pubsub_channels", "pubsub_patterns", "pubsubshard_channels", "tracking_total_prefixes", "slowlog_commands_time_ms_max", "loading":
		return formatLike(maxOf(values), values[0])
	case "rdb_last_save_time", "aof_enabled":
		return formatLike(slices.Min(numbers(values)), values[0])
	case "maxmemory":
		if slices.Contains(values, "0") {
			return "0"
		}
	case "used_memory_peak_perc":
		return fmt.Sprintf("%.2f%%", 100*total("used_memory")/max(total("used_memory_peak"), 1))
	case "used_memory_dataset_perc":
		data := total("used_memory_dataset")
		return fmt.Sprintf("%.2f%%", 100*data/max(total("used_memory")-total("used_memory_startup"), data, 1))
	case "mem_fragmentation_ratio":
		return fmt.Sprintf("%.2f", total("used_memory_rss")/max(total("used_memory"), 1))
	case "avg_pipeline_length":
		return fmt.Sprintf("%.2f", total("avg_pipeline_length_sum")/max(total("avg_pipeline_length_cnt"), 1))
	}
	if size, isHuman := strings.CutSuffix(name, "_human"); isHuman && s.values[size] != nil {
		return humanBytes(parseNumber(s.mergedFigure(size)))
	}
	if _, err := strconv.ParseFloat(values[0], 64); err != nil {
		// A shard that has something to report comes first.
		return values[max(slices.IndexFunc(values, func(v string) bool { return v != "ok" && v != "none" }), 0)]
	}
	if strings.HasSuffix(name, "_in_progress") || strings.HasSuffix(name, "_time_sec") || strings.HasPrefix(name, "current_") {
		return formatLike(maxOf(values), values[0])
	}
	return formatLike(sumOf(values), values[0])
}

// mergedRecord merges values such as "keys=2,expires=1,avg_ttl=9".
func (s *section) mergedRecord(records []string) string {
	var names []string
	parts := map[string][]string{}
	for _, record := range records {
		for part := range strings.SplitSeq(record, ",") {
			name, value, _ := strings.Cut(part, "=")
			if parts[name] == nil {
				names = append(names, name)
			}
			parts[name] = append(parts[name], value)
		}
	}
	for i, name := range names {
		figure := sumOf(parts[name])
		switch {
		case s.title == "Latencystats":
			// Percentiles do not add up, but none can be above the worst shard's.
			figure = maxOf(parts[name])
		case name == "usec_per_call":
			figure = sumOf(parts["usec"]) / max(sumOf(parts["calls"]), 1)
		case name == "avg_ttl":
			figure = weightedMean(parts[name], parts["expires"])
		}
		names[i] += "=" + formatLike(figure, parts[name][0])
	}
	return strings.Join(names, ",")
}

func weightedMean(values, weights []string) (mean float64) {
	total := max(sumOf(weights), 1)
	for i := range min(len(values), len(weights)) {
		mean += parseNumber(values[i]) * parseNumber(weights[i]) / total
	}
	return mean
}

// parseNumber returns zero for what is no number.
func parseNumber(text string) float64 {
	f, _ := strconv.ParseFloat(text, 64)
	return f
}

func numbers(texts []string) []float64 {
	parsed := make([]float64, len(texts))
	for i, text := range texts {
		parsed[i] = parseNumber(text)
	}
	return parsed
}

func sumOf(texts []string) (total float64) {
	for _, f := range numbers(texts) {
		total += f
	}
	return total
}

func maxOf(texts []string) float64 {
	if len(texts) == 0 {
		return 0
	}
	return slices.Max(numbers(texts))
}

// formatLike writes a number with as many decimals as the model has.
func formatLike(f float64, model string) string {
	_, decimals, _ := strings.Cut(model, ".")
	return strconv.FormatFloat(f, 'f', len(decimals), 64)
}

func humanBytes(bytes float64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%.0fB", bytes)
	}
	scaled, units := bytes/1024, "KMGTPE"
	for ; scaled >= 1024 && len(units) > 1; scaled /= 1024 {
		units = units[1:]
	}
	return fmt.Sprintf("%.2f%c", scaled, units[0])
}
