package admin

import (
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
)

var trackingFamily = Family{Group: "connection", Category: acl.Connection, Commands: []Spec{
	{Name: "client", Subcommands: []Spec{
		{Name: "tracking", Arity: -3, Flags: clientFlags, RunAdmin: clientTracking,
			Syntax:  "ON|OFF [REDIRECT id] [BCAST] [PREFIX prefix ...] [OPTIN] [OPTOUT] [NOLOOP]",
			Summary: "Asks to be told when cached keys change.", Differs: "SWAPDB invalidates everything, as FLUSHDB does."},
		{Name: "caching", Arity: 3, Flags: ownFlags, RunAdmin: clientCaching,
			Syntax: "YES | NO", Summary: "Decides whether the keys of the next command are tracked."},
		{Name: "getredir", Arity: 2, Flags: ownFlags, RunAdmin: clientGetRedirect,
			Summary: "Returns the id of the connection that gets this one's invalidations."},
		{Name: "trackinginfo", Arity: 2, Flags: clientFlags, RunAdmin: clientTrackingInfo,
			Summary: "Describes the connection's tracking."},
	}},
}}

// maxPrefixes bounds a client's prefixes, each of which every write is compared with.
const maxPrefixes = 10_000

func clientTracking(c *Call) error {
	next, err := parseTracking(c)
	switch {
	case err != nil:
		return err
	case parse.Is(c.Args[2], "OFF"):
		next = dispatch.Tracking{}
	case !parse.Is(c.Args[2], "ON"):
		return parse.ErrSyntax
	default:
		if err := mergeTracking(&next, c.Client.Profile().Tracking); err != nil {
			return err
		}
	}
	c.Client.Track(next)
	c.Reply.OK()
	return nil
}

func parseTracking(c *Call) (t dispatch.Tracking, err error) {
	t.On = true
	for rest := parse.Options(c.Args[3:]); rest.More() && err == nil; {
		switch {
		case rest.With("REDIRECT", 1):
			if t.Redirect != 0 {
				return t, resp.Error("ERR A client can only redirect to a single other client")
			}
			if t.Redirect, err = parse.Int(rest.Next()); err == nil && c.Engine.Client(t.Redirect) == nil {
				err = resp.Error("ERR The client ID you want redirect to does not exist")
			}
		case rest.With("PREFIX", 1):
			t.Prefixes = append(t.Prefixes, string(rest.Next()))
		case rest.Flag("BCAST"):
			t.Broadcast = true
		case rest.Flag("OPTIN"):
			t.OptIn = true
		case rest.Flag("OPTOUT"):
			t.OptOut = true
		case rest.Flag("NOLOOP"):
			t.NoLoop = true
		default:
			err = parse.ErrSyntax
		}
	}
	return t, err
}

// mergeTracking checks that next may follow old, and adds old's prefixes to it.
func mergeTracking(next *dispatch.Tracking, old dispatch.Tracking) error {
	const offFirst = " before disabling tracking for this client, and then re-enabling it with a different mode."
	switch {
	case !next.Broadcast && len(next.Prefixes) > 0:
		return resp.Error("ERR PREFIX option requires BCAST mode to be enabled")
	case old.On && old.Broadcast != next.Broadcast:
		return resp.Error("ERR You can't switch BCAST mode on/off" + offFirst)
	case next.Broadcast && (next.OptIn || next.OptOut):
		return resp.Error("ERR OPTIN and OPTOUT are not compatible with BCAST")
	case next.OptIn && next.OptOut:
		return resp.Error("ERR You can't specify both OPTIN mode and OPTOUT mode")
	case next.OptIn && old.OptOut || next.OptOut && old.OptIn:
		return resp.Error("ERR You can't switch OPTIN/OPTOUT mode" + offFirst)
	case len(next.Prefixes)+len(old.Prefixes) > maxPrefixes:
		return resp.Errorf("ERR a client may track at most %d prefixes", maxPrefixes)
	}
	for i, prefix := range next.Prefixes {
		if err := checkOverlap(prefix, old.Prefixes, "an existing"); err != nil {
			return err
		}
		if err := checkOverlap(prefix, next.Prefixes[i+1:], "another provided"); err != nil {
			return err
		}
	}
	if next.Broadcast && len(next.Prefixes) == 0 {
		next.Prefixes = []string{""}
	}
	next.Prefixes = slices.Compact(slices.Sorted(slices.Values(append(next.Prefixes, old.Prefixes...))))
	return nil
}

func checkOverlap(prefix string, others []string, which string) error {
	for _, other := range others {
		if strings.HasPrefix(prefix, other) || strings.HasPrefix(other, prefix) {
			return resp.Errorf("ERR Prefix '%s' overlaps with %s prefix '%s'. Prefixes for a single client must not overlap.", prefix, which, other)
		}
	}
	return nil
}

func clientCaching(c *Call) error {
	switch tracking, yes := c.Client.Profile().Tracking, parse.Is(c.Args[2], "YES"); {
	case !tracking.On:
		return resp.Error("ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled")
	case !yes && !parse.Is(c.Args[2], "NO"):
		return parse.ErrSyntax
	case yes && !tracking.OptIn:
		return resp.Error("ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.")
	case !yes && !tracking.OptOut:
		return resp.Error("ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.")
	}
	c.Client.Caching = true
	c.Reply.OK()
	return nil
}

func redirectOf(tracking dispatch.Tracking) int64 {
	if !tracking.On {
		return -1
	}
	return tracking.Redirect
}

func clientGetRedirect(c *Call) error {
	c.Reply.Int64(redirectOf(c.Client.Profile().Tracking))
	return nil
}

func clientTrackingInfo(c *Call) error {
	t := c.Client.Profile().Tracking
	var flags []string
	add := func(name string, set bool) {
		if set {
			flags = append(flags, name)
		}
	}
	add("on", t.On)
	add("off", !t.On)
	add("bcast", t.Broadcast)
	add("optin", t.OptIn)
	add("caching-yes", t.OptIn && c.Client.Caching)
	add("optout", t.OptOut)
	add("caching-no", t.OptOut && c.Client.Caching)
	add("noloop", t.NoLoop)
	add("broken_redirect", c.Client.RedirectBroken())
	c.Reply.MapOf("flags", func() { c.Reply.BulkSet(flags) }, "redirect", redirectOf(t), "prefixes", t.Prefixes)
	return nil
}
