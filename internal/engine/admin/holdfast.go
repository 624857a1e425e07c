package admin

import (
	"encoding/json"
	"maps"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
)

const errNotManaged = resp.Error("ERR This node is standalone: it was started without sentinels")

func (r Roles) holdfastFamily() Family {
	return Family{Group: "server", Commands: []Spec{
		{Name: "holdfast", Arity: -2, Summary: "Holds the commands that only Holdfast has.", Subcommands: []Spec{
			{Name: "id", Arity: 2, Flags: anyTime, RunAdmin: r.nodeID,
				Summary: "Returns the id by which the sentinels know this node.", Instead: "Use `holdfast status`."},
			{Name: "topology", Arity: 2, Flags: admin | anyTime, Tips: dispatch.Nondeterministic, RunAdmin: r.topology,
				Summary: "Returns the newest topology that this node has acted on, as JSON, without passwords or their hashes."},
		}},
	}}
}

func (r Roles) nodeID(c *Call) error {
	if r.Managed == nil {
		return errNotManaged
	}
	c.Reply.BulkString(string(r.Managed.Membership().Self.Node))
	return nil
}

func (r Roles) topology(c *Call) error {
	if r.Managed == nil {
		return errNotManaged
	}
	text, err := json.Marshal(withoutSecrets(r.Managed.Membership().Group))
	c.Reply.Verbatim("txt", string(text))
	return err
}

func withoutSecrets(group *topology.Group) *topology.Group {
	if group == nil {
		return nil
	}
	shown := *group
	shown.Shared.Settings, shown.Shared.Users = maps.Clone(group.Shared.Settings), maps.Clone(group.Shared.Users)
	maps.DeleteFunc(shown.Shared.Settings, func(name, _ string) bool { return config.IsSecret(name) })
	for name, rules := range shown.Shared.Users {
		shown.Shared.Users[name] = acl.WithoutPasswords(rules)
	}
	return &shown
}
