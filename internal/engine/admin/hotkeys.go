package admin

import (
	"math"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/stats"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/slots"
)

const errSurveyRuns = resp.Error("ERR hotkey tracking session already in progress")

func (h *host) hotKeysFamily() Family {
	const flags = admin | noScript
	ofOneNode := []string{"request_policy:special"}
	return Family{Group: "server", Commands: []Spec{
		{Name: "hotkeys", Arity: -2, Summary: "Finds the keys whose commands take the most time or traffic.", Subcommands: []Spec{
			{Name: "start", Arity: -2, Flags: flags, RunAdmin: h.hotKeysStart, Tips: ofOneNode,
				Syntax:  "METRICS count [CPU] [NET] [COUNT keys] [DURATION seconds] [SAMPLE ratio] [SLOTS count slot [slot ...]]",
				Summary: "Begins to rank the keys."},
			{Name: "stop", Arity: 2, Flags: flags, RunAdmin: hotKeysStop, Tips: ofOneNode,
				Summary: "Ends the ranking, and keeps its result."},
			{Name: "get", Arity: 2, Flags: flags, RunAdmin: h.hotKeysGet,
				Tips:    []string{"nondeterministic_output", "request_policy:special", "response_policy:special"},
				Summary: "Returns the ranking.",
				Differs: "A command's time includes its wait for locks. A name is cut after 1,024 bytes."},
			{Name: "reset", Arity: 2, Flags: flags, RunAdmin: hotKeysReset, Tips: ofOneNode,
				Summary: "Drops a ranking that has ended."},
		}},
	}}
}

func (h *host) hotKeysStart(c *Call) error {
	if _, running := c.Engine.Meters.HotKeys(); running {
		return errSurveyRuns
	}
	survey, rest := &dispatch.HotKeys{Count: 10, SampleRatio: 1}, parse.Options(c.Args[2:])
	err := parseMetrics(&rest, survey)
	for err == nil && rest.More() {
		var n int64
		switch {
		case rest.With("COUNT", 1):
			n, err = parse.IntIn(rest.Next(), 1, 64, resp.Error("ERR COUNT must be between 1 and 64"))
			survey.Count = int(n)
		case rest.With("DURATION", 1):
			n, err = parse.IntIn(rest.Next(), 1, 1_000_000, resp.Error("ERR DURATION must be between 1 and 1000000"))
			survey.Limit = time.Duration(n) * time.Second
		case rest.With("SAMPLE", 1):
			n, err = parse.IntIn(rest.Next(), 1, math.MaxInt32, resp.Error("ERR SAMPLE ratio must be positive"))
			survey.SampleRatio = int(n)
		case !rest.With("SLOTS", 1):
			err = parse.ErrSyntax
		case !c.Settings().ClusterEnabled:
			err = resp.Error("ERR SLOTS parameter cannot be used in non-cluster mode")
		case survey.Slots != nil:
			err = resp.Error("ERR SLOTS parameter already specified")
		default:
			survey.Slots, err = parseSurveyedSlots(&rest, h.ownSlots())
		}
	}
	if err == nil && !c.Engine.Meters.ReplaceHotKeys(survey) {
		return errSurveyRuns
	}
	c.Reply.OK()
	return err
}

// parseMetrics passes over a metric that it does not know, as Redis does.
func parseMetrics(rest *parse.Options, survey *dispatch.HotKeys) error {
	if !rest.With("METRICS", 1) {
		return resp.Error("ERR METRICS parameter is required")
	}
	count, err := parse.IntIn(rest.Next(), 1, 2, resp.Error("ERR METRICS count must be > 0 and <= 2"))
	if err != nil {
		return err
	}
	if int64(len(*rest)) < count {
		return resp.Error("ERR METRICS count does not match number of metric types provided")
	}
	for range count {
		metric := rest.Next()
		for name, ranking := range map[string]**stats.Ranking{"CPU": &survey.ByTime, "NET": &survey.ByBytes} {
			switch {
			case !parse.Is(metric, name):
			case *ranking != nil:
				return resp.Errorf("ERR METRICS %s defined more than once!", name)
			default:
				*ranking = stats.NewRanking()
			}
		}
	}
	if survey.ByTime == nil && survey.ByBytes == nil {
		return resp.Error("ERR METRICS no valid metrics passed. Supported: CPU|NET")
	}
	return nil
}

func parseSurveyedSlots(rest *parse.Options, own slots.Set) (*slots.Set, error) {
	count, err := parse.IntIn(rest.Next(), 1, slots.Count, resp.Error("ERR SLOTS count must be between 1 and 16384"))
	if err != nil {
		return nil, err
	}
	if int64(len(*rest)) < count {
		return nil, resp.Error("ERR not enough slot numbers provided")
	}
	var chosen slots.Set
	for range count {
		slot, err := parseSlot(rest.Next())
		if err != nil {
			return nil, err
		}
		if !own.Has(slot) {
			return nil, resp.Errorf("ERR slot %d not handled by this node", slot)
		}
		chosen.Add(slot)
	}
	if int64(chosen.Len()) < count {
		return nil, resp.Error("ERR duplicate slot number")
	}
	return &chosen, nil
}

func hotKeysStop(c *Call) error {
	if survey, running := c.Engine.Meters.HotKeys(); running {
		c.Engine.Meters.StopHotKeys(survey)
		c.Reply.OK()
	} else {
		c.Reply.Null()
	}
	return nil
}

func hotKeysReset(c *Call) error {
	if _, running := c.Engine.Meters.HotKeys(); running || !c.Engine.Meters.ReplaceHotKeys(nil) {
		return resp.Error("ERR hotkey tracking session in progress, stop tracking first")
	}
	c.Reply.OK()
	return nil
}

func (h *host) hotKeysGet(c *Call) error {
	survey, _ := c.Engine.Meters.HotKeys()
	if survey == nil {
		c.Reply.Null()
		return nil
	}
	from, to, running := survey.Period()
	surveyed := h.ownSlots()
	if survey.Slots != nil {
		surveyed = *survey.Slots
	}
	fields := []any{"tracking-active", func() { c.Reply.Flag(running) }, "sample-ratio", survey.SampleRatio,
		"selected-slots", func() { replySlotRanges(c.Reply, surveyed.Ranges()) }}
	fields = append(fields, surveyTotals(survey)...)
	fields = append(fields, "collection-start-time-unix-ms", from.At.UnixMilli(), "collection-duration-ms", to.At.Sub(from.At).Milliseconds())
	var rankings []any
	if survey.ByTime != nil {
		keys, _ := survey.ByTime.Heaviest(survey.Count)
		fields = append(fields, "total-cpu-time-user-ms", (to.User - from.User).Milliseconds(),
			"total-cpu-time-sys-ms", (to.System - from.System).Milliseconds())
		rankings = append(rankings, "by-cpu-time-us", func() { replyRanked(c.Reply, keys, int64(time.Microsecond)) })
	}
	if survey.ByBytes != nil {
		keys, total := survey.ByBytes.Heaviest(survey.Count)
		fields = append(fields, "total-net-bytes", total)
		rankings = append(rankings, "by-net-bytes", func() { replyRanked(c.Reply, keys, 1) })
	}
	c.Reply.Array(1)
	c.Reply.MapOf(append(fields, rankings...)...)
	return nil
}

func surveyTotals(survey *dispatch.HotKeys) []any {
	var times, bytes []any
	add := func(scope string, load *dispatch.Load) {
		times = append(times, scope+"-us", load.Nanoseconds.Load()/int64(time.Microsecond))
		bytes = append(bytes, "net-bytes-"+scope, load.Bytes.Load())
	}
	if survey.Slots != nil && survey.SampleRatio > 1 {
		add("sampled-commands-selected-slots", &survey.Sampled)
	}
	if survey.Slots != nil {
		add("all-commands-selected-slots", &survey.Selected)
	}
	add("all-commands-all-slots", &survey.All)
	return append(times, bytes...)
}

func replySlotRanges(reply *resp.Writer, ranges []slots.Range) {
	reply.Array(len(ranges))
	for _, r := range ranges {
		if r.First == r.Last {
			reply.ArrayOf(int(r.First))
		} else {
			reply.ArrayOf(int(r.First), int(r.Last))
		}
	}
}

// replyRanked rounds weights up to whole units.
func replyRanked(reply *resp.Writer, keys []stats.Ranked, unit int64) {
	reply.Array(2 * len(keys))
	for _, key := range keys {
		reply.BulkString(key.Name)
		reply.Int64((key.Weight + unit - 1) / unit)
	}
}

func hotKeysInfo(c *Call, info *Info) {
	if survey, running := c.Engine.Meters.HotKeys(); survey != nil {
		info.Add("hotkeys-tracking-active", running)
	}
}
