package differential

import (
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
)

var (
	// streamInternals matches the sizes of the tree, the times of deliveries, and
	// the lag, which XINFO GROUPS compares.
	streamInternals = regexp.MustCompile(`"(radix-tree-\w+|lag)". [^,]+|:\d{13}\b|` +
		// Holdfast leaves out these fields of Redis's while they say nothing.
		`"idmp-duration". :100, "idmp-maxsize". :100, ("[pi]ids-\w+". :0, ){4}|"nacked-count". :0, `)
	idleTime = regexp.MustCompile(`:\d+(, :\d+\])`)
)

// canonical returns what two correct replies to a command have in common.
func canonical(spec *dispatch.Spec, command []string, reply resp.Value) string {
	switch {
	case spec == nil || reply.Type == '-':
	case strings.HasSuffix(spec.Name, "scan") && len(reply.Elements) == 2:
		groupSize := 1
		if (spec.Name == "hscan" || spec.Name == "zscan") && !matches(`(?i) NO(VALUES|SCORES)`, strings.Join(command, " ")) {
			groupSize = 2
		}
		reply = resp.Value{Type: '*', Elements: []resp.Value{reply.Elements[0], sorted(reply.Elements[1], groupSize)}}
	case spec.FullName() == "xinfo|stream":
		return streamInternals.ReplaceAllString(reply.String(), "")
	case spec.Name == "xpending":
		return idleTime.ReplaceAllString(reply.String(), "$1")
	case spec.Name == "hgetall":
		reply = sorted(reply, 2)
	case slices.Contains(spec.Tips, "nondeterministic_output_order"):
		reply = sorted(reply, 1)
	case slices.Contains(spec.Tips, "nondeterministic_output"):
		reply = shape(reply)
	}
	return reply.String()
}

// sorted orders a reply's elements, in groups that stay together.
func sorted(reply resp.Value, groupSize int) resp.Value {
	groups := slices.SortedFunc(slices.Chunk(reply.Elements, groupSize), func(a, b []resp.Value) int {
		return strings.Compare(a[0].String(), b[0].String())
	})
	reply.Elements = slices.Concat(groups...)
	return reply
}

// shape keeps a reply's types and lengths, and the negative integers that stand for absence.
func shape(reply resp.Value) resp.Value {
	if reply.Type != ':' || !strings.HasPrefix(reply.Text, "-") {
		reply.Text = ""
	}
	reply.Elements = slices.Clone(reply.Elements)
	for i, element := range reply.Elements {
		reply.Elements[i] = shape(element)
	}
	return reply
}
