package admin

import (
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/slots"
)

func (h *host) configFamily() Family {
	return Family{Group: "server", Commands: []Spec{
		{Name: "config", Arity: -2, Summary: "Reads and changes this node's settings.", Subcommands: []Spec{
			{Name: "get", Arity: -3, Flags: adminFlags, RunAdmin: configGet,
				Syntax: "pattern [pattern ...]", Summary: "Returns the settings that match.",
				Differs: "It shows passwords only to a user who may run `CONFIG SET`."},
			{Name: "set", Arity: -4, Flags: adminFlags, RunAdmin: configSet, Secret: secretSetting, Tips: dispatch.OnAllNodes,
				Syntax: "name value [name value ...]", Summary: "Changes all the given settings, or none."},
			{Name: "rewrite", Arity: 2, Flags: adminFlags, RunAdmin: configRewrite, Tips: dispatch.OnAllNodes,
				Summary: "Writes the present settings to the configuration file."},
			{Name: "resetstat", Arity: 2, Flags: adminFlags, RunAdmin: h.resetStats, Tips: dispatch.OnAllNodes,
				Summary: "Sets the statistics of INFO to zero."},
		}},
	}}
}

func secretSetting(args [][]byte, index int) bool {
	return index > 2 && index%2 == 1 && config.IsSecret(string(args[index-1]))
}

func configGet(c *Call) error {
	pairs := c.Engine.Settings.Lookup(parse.Strings(c.Args[2:])...)
	// Whoever may only read, such as an exporter, must not come by the default user's password.
	if user := c.Client.Profile().User; !user.Rules().Unrestricted && !maySetPassword(c, user) {
		pairs = config.WithoutSecrets(pairs)
	}
	if c.Proxied() {
		showAsStandalone(c, pairs)
	}
	c.Reply.Map(len(pairs))
	for _, pair := range pairs {
		c.Reply.BulkString(pair.Name)
		c.Reply.BulkString(pair.Value)
	}
	return nil
}

// showAsStandalone changes the settings by which clients learn what kind of server they have.
func showAsStandalone(c *Call, pairs []config.Pair) {
	for i, pair := range pairs {
		switch pair.Name {
		case "cluster-enabled":
			pairs[i].Value = "no"
		case "databases":
			pairs[i].Value = strconv.Itoa(c.Databases())
		}
	}
}

func maySetPassword(c *Call, user *acl.User) bool {
	setting := [][]byte{[]byte("config"), []byte("set"), []byte(config.ClientPassword), nil}
	return c.Client.Check(user, c.Engine.Table.Resolve(setting), setting) == nil
}

func configSet(c *Call) error {
	if len(c.Args)%2 != 0 {
		return parse.ErrSyntax
	}
	var pairs []config.Pair
	for pair := range slices.Chunk(c.Args[2:], 2) {
		pairs = append(pairs, config.Pair{Name: string(pair[0]), Value: string(pair[1])})
	}
	c.Reply.OK()
	defer c.RereadSettings()
	return c.Engine.Settings.Set(pairs, c.Client.Allowed(c.Settings().EnableProtectedConfigs))
}

func configRewrite(c *Call) error {
	c.Reply.OK()
	if c.Settings().ACLFile == "" {
		var users [][]string
		for _, line := range c.Engine.Users.LinesToSave(&c.Settings().Common) {
			users = append(users, strings.Split(line, " ")[1:])
		}
		if err := c.Engine.Settings.Update(func(next *config.Node) { next.Users = users }); err != nil {
			return err
		}
	}
	return c.Engine.Settings.Rewrite()
}

func (h *host) resetStats(c *Call) error {
	c.FlushStats()
	h.engine.Stats.Reset()
	h.engine.AccessLog.ResetCounts()
	h.engine.SlowLog.ResetCosts()
	h.engine.Meters.ForgetSlots(new(slots.Set))
	h.Server.ResetStats()
	h.Scripts.ResetEvicted()
	h.engine.Compactions().Reset()
	h.gauges.reset()
	if h.ResetStats != nil {
		h.ResetStats()
	}
	c.Reply.OK()
	return nil
}
