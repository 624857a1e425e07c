package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/glob"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/cli/operate"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

func newConfig(std streams) *cobra.Command {
	command := &cobra.Command{
		Use: "config", Short: "Read and change the settings of all of a group's nodes",
		Example: "  holdfast config get 'maxmemory*'\n  holdfast config set maxmemory 4gb",
		Args:    cobra.NoArgs, RunE: func(*cobra.Command, []string) error { return usagef("say get, set or unset") },
	}
	command.AddCommand(
		viewCommand(std, &cobra.Command{
			Use: "get PATTERN…", Short: "Show the settings that match, and where nodes differ", Args: cobra.MinimumNArgs(1),
			Example: "  holdfast config get 'maxmemory*' timeout",
		}, getConfig),
		changeCommand(std, &cobra.Command{
			Use: "set NAME VALUE [NAME VALUE]…", Short: "Change settings on every node, present and future", Args: cobra.MinimumNArgs(2),
			Example: "  holdfast config set maxmemory 4gb maxmemory-policy allkeys-lru\n  holdfast config set --yes -- slowlog-log-slower-than -1",
		}, setConfig),
		changeCommand(std, &cobra.Command{
			Use: "unset NAME…", Short: "Let each node's own configuration decide again, from its next start", Args: cobra.MinimumNArgs(1),
			Example: "  holdfast config unset maxmemory",
		}, unsetConfig),
	)
	return command
}

// A settingReport is one value of a setting in JSON. Its fields are a promise to scripts.
type settingReport struct {
	Name  string   `json:"name"`
	Value string   `json:"value"`
	Nodes []string `json:"nodes"`
	// GroupWide says that holdfast config set has given the setting a value.
	GroupWide bool `json:"group_wide"`
}

func getConfig(ctx context.Context, v *view) error {
	status, err := v.known(ctx)
	if err != nil {
		return err
	}
	reports, err := collectSettings(ctx, v.remoteGroup, status, v.args)
	if err != nil {
		return err
	}
	value, groupWide := status.Group.Shared.Settings[topology.RestartRecovery]
	if groupWide && slices.ContainsFunc(v.args, func(pattern string) bool { return glob.Match([]byte(pattern), []byte(topology.RestartRecovery), true) }) {
		reports = append(reports, settingReport{Name: topology.RestartRecovery, Value: value, Nodes: []string{}, GroupWide: true})
	}
	if len(reports) == 0 {
		return fmt.Errorf("no node that is up has a setting that matches %q", strings.Join(v.args, " "))
	}
	if v.asJSON {
		return v.printJSON(reports)
	}
	rows, flush := v.table()
	for _, report := range reports {
		where := "on " + strings.Join(report.Nodes, " ")
		if len(report.Nodes) == len(status.Reports) {
			where = "on every node"
		} else if len(report.Nodes) == 0 {
			where = "on the sentinels"
		}
		rows.printf("%s\t%q\t%s\n", report.Name, report.Value, where)
	}
	return flush()
}

func collectSettings(ctx context.Context, g *remoteGroup, status message.StatusReply, patterns []string) (reports []settingReport, _ error) {
	ctx, cancel := context.WithTimeout(ctx, g.Timeout)
	defer cancel()
	for _, node := range status.Group.Nodes {
		if _, up := status.Reports[node.ID]; !up {
			continue
		}
		values, err := control.Settings.Do(ctx, g.Client, node.ControlAddr(), patterns)
		if err != nil {
			return nil, fmt.Errorf("asking %s for its settings: %w", node.Addr(), err)
		}
		for name, value := range values {
			i := slices.IndexFunc(reports, func(r settingReport) bool { return r.Name == name && r.Value == value })
			if i < 0 {
				_, groupWide := status.Group.Shared.Settings[name]
				i, reports = len(reports), append(reports, settingReport{Name: name, Value: value, GroupWide: groupWide})
			}
			reports[i].Nodes = append(reports[i].Nodes, node.Addr())
		}
	}
	slices.SortStableFunc(reports, func(a, b settingReport) int { return strings.Compare(a.Name, b.Name) })
	return reports, nil
}

func setConfig(ctx context.Context, c *change) error {
	if len(c.args)%2 != 0 {
		return usagef("each setting needs a name and a value")
	}
	var pairs []config.Pair
	for pair := range slices.Chunk(c.args, 2) {
		pairs = append(pairs, config.Pair{Name: config.CanonicalName[config.Node](pair[0]), Value: pair[1]})
	}
	trial := config.NewLive(config.Default[config.Node]())
	for i, pair := range pairs {
		if strings.EqualFold(pair.Name, topology.RestartRecovery) {
			pairs[i] = config.Pair{Name: topology.RestartRecovery, Value: strings.ToLower(pair.Value)}
			if value := pairs[i].Value; value != "best-effort" && value != "manual" {
				return fmt.Errorf("%s is best-effort or manual", topology.RestartRecovery)
			}
			continue
		}
		if err := config.SetGroupWide(trial, pair); err != nil {
			return err
		}
		if len(trial.Lookup(pair.Name)) == 0 {
			return fmt.Errorf("%s is not for the sentinels to store\nGive it in each node's own configuration", pair.Name)
		}
	}
	var names []string
	for _, pair := range pairs {
		if pair.Name == config.ClientPassword {
			if err := planPassword(ctx, c); err != nil {
				return err
			}
		}
		if err := requireUnderstood(ctx, c, pair); err != nil {
			return err
		}
		names = append(names, pair.Name)
		c.plan("Every node is to have %s %s.", pair.Name, shownValue(pair.Name, pair.Value))
	}
	status, err := shareSettings(ctx, c, func(settings map[string]string) {
		for _, pair := range pairs {
			settings[pair.Name] = pair.Value
		}
	})
	if err != nil {
		return err
	}
	reports, err := collectSettings(ctx, c.remoteGroup, status, names)
	if err != nil {
		return err
	}
	for _, report := range reports {
		ownValues := slices.ContainsFunc(pairs, func(pair config.Pair) bool { return pair.Name == report.Name && config.IsAuto(pair.Value) })
		if !ownValues && report.Value != trial.Lookup(report.Name)[0].Value {
			return fmt.Errorf("the setting is stored, but %s is still %s on %s\nSee the logs there",
				report.Name, shownValue(report.Name, report.Value), strings.Join(report.Nodes, " "))
		}
	}
	return c.done("Set on %s. Any other takes it when it starts or joins.", plural(len(status.Reports), "node"))
}

func planPassword(ctx context.Context, c *change) error {
	status, err := c.known(ctx)
	if err != nil {
		return err
	}
	if status.Group.Shared.Users[acl.DefaultUser] != "" {
		return fmt.Errorf("requirepass would have no effect: %w", acl.ErrDefaultIsSet)
	}
	c.plan("The nodes' old password ends at once, and the sentinels keep their own. To rotate both without a gap, see docs/security.md.")
	return nil
}

// requireUnderstood refuses, during an upgrade, a setting or a value that some member lacks.
func requireUnderstood(ctx context.Context, c *change, pair config.Pair) error {
	status, err := c.known(ctx)
	if err != nil || status.Group.Level >= topology.SupportedLevel {
		return err
	}
	reports, err := collectSettings(ctx, c.remoteGroup, status, []string{pair.Name})
	having := 0
	for _, report := range reports {
		having += len(report.Nodes)
	}
	if err == nil && (having < len(status.Reports) || pair.Name == topology.RestartRecovery || config.IsAuto(pair.Value)) {
		return requireLevel(status)
	}
	return err
}

func shownValue(name, value string) string {
	if config.IsSecret(name) && value != "" {
		return "(redacted)"
	}
	return strconv.Quote(value)
}

func unsetConfig(ctx context.Context, c *change) error {
	status, err := c.known(ctx)
	if err != nil {
		return err
	}
	var names []string
	for _, arg := range c.args {
		name := config.CanonicalName[config.Node](arg)
		if _, ok := status.Group.Shared.Settings[name]; !ok {
			return fmt.Errorf("the group has no value for %q", arg)
		}
		names = append(names, name)
		c.plan("Each node is to take %s from its own configuration again.", name)
	}
	_, err = shareSettings(ctx, c, func(settings map[string]string) {
		maps.DeleteFunc(settings, func(name, _ string) bool { return slices.Contains(names, name) })
	})
	if err != nil {
		return err
	}
	return c.done("Unset. Nodes keep the present value until they restart.")
}

// shareSettings asks, makes the change, and returns once the nodes have acted on it.
func shareSettings(ctx context.Context, c *change, edit func(map[string]string)) (message.StatusReply, error) {
	status, err := c.known(ctx)
	if err == nil {
		err = c.approve(ctx)
	}
	if err != nil {
		return status, err
	}
	return c.share(ctx, status.Group, func(shared *topology.Shared) error {
		edit(shared.Settings)
		return nil
	})
}

// share changes what all nodes have alike, and returns once they have acted on it.
func (g *remoteGroup) share(ctx context.Context, group *topology.Group, edit func(*topology.Shared) error) (message.StatusReply, error) {
	ctx, cancel := context.WithTimeout(ctx, g.Timeout)
	defer cancel()
	group, err := g.Sentinels.ChangeShared(ctx, group, edit)
	if err != nil {
		return message.StatusReply{}, err
	}
	return g.Await(ctx, func(status message.StatusReply) error {
		for id, report := range status.Reports {
			if report.SharedVersion < group.Shared.Version {
				return operate.NotYet("the change is stored, but %s has not acted on it", status.Group.Node(id).Addr())
			}
		}
		return nil
	})
}
