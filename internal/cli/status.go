package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/control"
)

// shortID is how much of an id the tables show.
const shortID = 8

func newStatus(std streams) *cobra.Command {
	var flags groupFlags
	var asJSON bool
	command := &cobra.Command{
		Use:     "status",
		Short:   "Show a group's shards, nodes and sentinels, and what is at risk",
		Example: "  holdfast status --sentinels 10.0.0.1:26379\n  holdfast status --json | jq -r .state",
		Args:    cobra.NoArgs,
		RunE: interruptible(func(ctx context.Context, _ []string) error {
			group, err := flags.connect()
			if err != nil {
				return err
			}
			defer group.close()
			return runStatus(ctx, std, group, asJSON)
		}),
	}
	flags.addTo(command)
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func runStatus(ctx context.Context, std streams, group *remoteGroup, asJSON bool) error {
	status, err := group.status(ctx, leaderPatience)
	if err != nil {
		// Without a leader, an old view is still of use to whoever must repair the quorum.
		status, _ = ask(ctx, group, time.Second, control.Status, control.StatusRequest{Group: group.name, AnySentinel: true})
		if status.Group == nil {
			return err
		}
	}
	if status.Group == nil {
		return group.unknown(status)
	}
	report := newGroupReport(status)
	if asJSON {
		encoder := json.NewEncoder(std.out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(report)
	}
	return printReport(std, report)
}

func printReport(std streams, report groupReport) error {
	kind := "one shard"
	if report.Cluster {
		kind = "cluster"
	}
	std.printf("%s (%s): %s\n\n", report.Group, kind, report.State)

	table := tabwriter.NewWriter(std.out, 0, 0, 2, ' ', 0)
	rows := streams{out: table}
	rows.printf("SHARD\tSLOTS\tEPOCH\tCOMMIT\tROLE\tADDRESS\tID\tKEYS\tMEMORY\tSTATE\n")
	for _, shard := range report.Shards {
		rows.printf("%d\t%s\t%d\t%s\tmaster\t%s\t%s\n", shard.ID, shard.Slots, shard.Epoch, shard.CommitMode, shard.Master.cells(), shard.State)
		for _, replica := range shard.Replicas {
			rows.printf("\t\t\t\treplica\t%s\t%s\n", replica.cells(), replica.standing(shard.Master))
		}
	}
	for _, spare := range report.Spares {
		rows.printf("\t\t\t\tspare\t%s\t%s\n", spare.cells(), upOrDown(spare.Up))
	}
	for _, sentinel := range report.Sentinels {
		state := upOrDown(!sentinel.Down)
		if sentinel.Leader {
			state += ", leader"
		}
		rows.printf("\t\t\t\tsentinel\t%s\t%.*s\t\t\t%s\n", sentinel.Addr, shortID, sentinel.ID, state)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	printNotes(std, report)
	return nil
}

func printNotes(std streams, report groupReport) {
	note := func(subject, text string) {
		if text != "" {
			std.printf("\n%s: %s\n", subject, indent(text, "  "))
		}
	}
	note(report.Group, report.Problem)
	if report.State == healthNotCreated {
		note(report.Group, "it has no shards yet\nForm them with: holdfast create --replicas 1")
	}
	for _, shard := range report.Shards {
		note(fmt.Sprint("shard ", shard.ID), shard.Problem)
		note(fmt.Sprint("WARNING, shard ", shard.ID), shard.Warning)
	}
}

func (n nodeReport) cells() string {
	if !n.Up {
		return fmt.Sprintf("%s\t%.*s\t-\t-", n.Address, shortID, n.ID)
	}
	return fmt.Sprintf("%s\t%.*s\t%d\t%s", n.Address, shortID, n.ID, n.Keys, byteSize(n.MemoryBytes))
}

func (n nodeReport) standing(master nodeReport) string {
	switch behind := master.Offset - n.Offset; {
	case !n.Up:
		return "down"
	case n.InSync:
		return "in sync"
	case behind > 0:
		return "not in sync, " + byteSize(behind) + " behind"
	}
	return "not in sync"
}

func upOrDown(up bool) string {
	if up {
		return "up"
	}
	return "down"
}

func byteSize(bytes int64) string {
	if bytes < 1000 {
		return fmt.Sprint(bytes, " B")
	}
	size, prefixes := float64(bytes)/1000, "kMGTPE"
	for ; size >= 1000; size /= 1000 {
		prefixes = prefixes[1:]
	}
	return fmt.Sprintf("%.1f %cB", size, prefixes[0])
}
