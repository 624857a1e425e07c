package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/quoted"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/process/health"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

const (
	// shortID is how much of an id the tables show.
	shortID = 8
	// maxSlotsText keeps a shard with scattered slots from widening the table.
	maxSlotsText = 36
	clearScreen  = "\x1b[H\x1b[2J"
)

func newStatus(std streams) *cobra.Command {
	var watch bool
	command := &cobra.Command{
		Use:     "status",
		Short:   "Show a group's shards, nodes, sentinels and proxies, and what is at risk",
		Example: "  holdfast status --sentinels 10.0.0.1:26379\n  holdfast status --watch\n  holdfast status --json | jq -r .state",
		Args:    cobra.NoArgs,
	}
	command.Flags().BoolVarP(&watch, "watch", "w", false, "show it again every second, until Ctrl-C")
	return viewCommand(std, command, func(ctx context.Context, v *view) error {
		v.WithProxies = true
		for {
			status, err := v.anyStatus(ctx)
			if watch && v.isTerminal() && !v.asJSON {
				fmt.Fprint(v.out, clearScreen)
			}
			if err == nil {
				err = showStatus(v, status)
			}
			if !watch {
				return err
			}
			if err != nil && ctx.Err() == nil {
				printError(err)
			}
			if !wakeup.Sleep(ctx, time.Second) {
				return nil
			}
		}
	})
}

func showStatus(v *view, status message.StatusReply) error {
	switch {
	case status.Group == nil:
		return v.unknown(status)
	case v.asJSON:
		return v.printJSON(health.OfGroup(status))
	}
	return printReport(v.streams, health.OfGroup(status))
}

func printReport(std streams, report health.Group) error {
	kind := "one shard"
	if report.Cluster {
		kind = "cluster"
	}
	std.printf("%s (%s): %s\n\n", report.Group, kind, report.State)

	rows, flush := std.table()
	rows.printf("SHARD\tSLOTS\tEPOCH\tCOMMIT\tROLE\tADDRESS\tID\tKEYS\tMEMORY\tSTATE\n")
	for _, shard := range report.Shards {
		rows.printf("%d\t%s\t%d\t%s\tmaster\t%s\t%s\n", shard.ID, slotsCell(shard), shard.Epoch, shard.CommitMode, nodeCells(shard.Master), shard.State)
		for _, replica := range shard.Replicas {
			rows.printf("\t\t\t\treplica\t%s\t%s\n", nodeCells(replica), replica.Standing())
		}
	}
	for _, spare := range report.Spares {
		rows.printf("\t\t\t\tspare\t%s\t%s\n", nodeCells(spare), upOrDown(spare.Up))
	}
	for _, sentinel := range report.Sentinels {
		rows.printf("\t\t\t\tsentinel\t%s\t%.*s\t\t\t%s\n", sentinel.Addr, shortID, sentinel.ID, sentinelState(sentinel))
	}
	for _, proxy := range report.Proxies {
		rows.printf("\t\t\t\tproxy\t%s\t%.*s\t\t\t%s\n", quoted.Printable(proxy.Addr), shortID, quoted.Printable(proxy.ID), quoted.Printable(health.ProxyStanding(proxy)))
	}
	for _, a := range report.Archives {
		rows.printf("\t\t\t\t%s\t%s\t%.*s\t\t\t%s\n", a.Role(), quoted.Printable(a.Hostname), shortID, quoted.Printable(a.ID), quoted.Printable(a.Destination+": "+a.Standing()))
	}
	if err := flush(); err != nil {
		return err
	}
	printNotes(std, report)
	return nil
}

func printNotes(std streams, report health.Group) {
	note := func(subject, text string) {
		if text != "" {
			std.printf("\n%s: %s\n", subject, indent(text, "  "))
		}
	}
	note(report.Group, report.Problem)
	if report.State == health.NotCreated {
		note(report.Group, "it has no shards yet\nForm them with: holdfast create --replicas 1")
	}
	note(report.Group, report.StandbyNote())
	note("becoming a cluster", report.Conversion)
	if job := report.Job; job != nil {
		note(fmt.Sprint("job ", job.ID), fmt.Sprintf("%s: %d of %d slots moved\n%s", job.Summary, job.SlotsMoved, job.Slots, job.Problem))
	}
	var crowded []string
	for _, shard := range report.Shards {
		if shard.OneZone {
			crowded = append(crowded, fmt.Sprintf("shard %d has all its copies in %s", shard.ID, shard.Master.Zone))
		}
	}
	if len(crowded) > 0 {
		note("zones", "one failure could take a whole shard\n"+strings.Join(crowded, "\n")+"\nAdd a replica in another zone, with: holdfast add-node NODE --replica-of NODE")
	}
	for _, shard := range report.Shards {
		note(fmt.Sprint("shard ", shard.ID), shard.Problem)
		if shard.Reservation != nil {
			note(fmt.Sprint("WARNING, shard ", shard.ID), shard.Reservation.Problem)
		}
	}
	for _, proxy := range report.Proxies {
		note("proxy "+quoted.Printable(proxy.Addr), quoted.Printable(proxy.Problem))
	}
	for _, a := range report.Archives {
		if !a.Speaks || !a.Runs() { // Else it is among the warnings.
			note(a.Role()+" on "+quoted.Printable(a.Hostname), quoted.Printable(a.Problem))
		}
	}
	for _, warning := range report.ArchiveWarnings {
		note("WARNING, archive", warning)
	}
	for _, loss := range report.Losses {
		note(fmt.Sprint("WARNING, shard ", loss.Shard), loss.Advice())
	}
	if len(report.SetAside) > 0 {
		lines := []string{"these files may hold acknowledged writes that the group lacks"}
		for _, kept := range report.SetAside {
			lines = append(lines, kept.Address+" has "+quoted.Printable(kept.Path))
		}
		note("set aside", strings.Join(lines, "\n")+"\nTo read one, copy it into a new directory as dump.rdb, and start a standalone node there.")
	}
	if len(report.AwaitedUpgrades) > 0 {
		note("upgrade", fmt.Sprintf("the group stays at feature level %d until these are up and run this release\n%s", report.FeatureLevel, strings.Join(report.AwaitedUpgrades, " ")))
	}
}

func slotsCell(s health.Shard) string {
	if s.Slots == "" || len(s.Slots) > maxSlotsText {
		return plural(s.SlotCount, "slot")
	}
	return s.Slots
}

func nodeCells(n health.Node) string {
	if !n.Up {
		return fmt.Sprintf("%s\t%.*s\t-\t-", n.Address, shortID, n.ID)
	}
	return fmt.Sprintf("%s\t%.*s\t%d\t%s", n.Address, shortID, n.ID, n.Keys, health.ByteSize(n.MemoryBytes))
}

func upOrDown(up bool) string {
	if up {
		return "up"
	}
	return "down"
}
