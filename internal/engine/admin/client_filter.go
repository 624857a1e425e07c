package admin

import (
	"cmp"
	"math"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/number"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/server"
)

const (
	clientTypes = "<NORMAL | MASTER | PRIMARY | REPLICA | SLAVE | PUBSUB>"
	// clientFilterSyntax is that of CLIENT LIST and CLIENT KILL.
	clientFilterSyntax = "[ID id [id ...]] [TYPE " + clientTypes + "] [USER username] [ADDR address] [LADDR address] [IP ip] " +
		"[NAME name] [FLAGS flags] [CAPA letters] [LIB-NAME name] [LIB-VER version] [DB db] [MAXAGE seconds] [IDLE seconds] " +
		"[SKIPME <YES | NO>] [NOT-ID id [id ...]] [NOT-TYPE " + clientTypes + "] [NOT-USER username] [NOT-ADDR address] " +
		"[NOT-LADDR address] [NOT-IP ip] [NOT-NAME name] [NOT-FLAGS flags] [NOT-CAPA letters] [NOT-LIB-NAME name] " +
		"[NOT-LIB-VER version] [NOT-DB db]"
	// valkeyClientFlags includes letters that no connection has here.
	valkeyClientFlags = "ABEIMNOPRSTUbcdeirtux"
)

type clientFilter func(*dispatch.Client) bool

// matchingClients returns the clients that pass all filters. skipCaller is the default of SKIPME.
// A filter that is given again replaces the first, except that ids add up.
func matchingClients(c *Call, rest parse.Options, skipCaller bool) ([]*dispatch.Client, error) {
	filters, ids := map[string]clientFilter{}, map[string]map[int64]bool{"ID": {}, "NOT-ID": {}}
	for rest.More() {
		keyword := strings.ToUpper(string(rest.Next()))
		var err error
		switch {
		case !rest.More():
			err = parse.ErrSyntax
		case keyword == "SKIPME":
			if skipCaller = rest.Flag("YES"); !skipCaller && !rest.Flag("NO") {
				err = parse.ErrSyntax
			}
		case ids[keyword] != nil:
			filters[keyword], err = parseIDFilter(&rest, ids[keyword])
		default:
			filters[keyword], err = parseClientFilter(c, keyword, rest.Next())
		}
		if err != nil {
			return nil, err
		}
	}
	var clients []*dispatch.Client
	if filters["ID"] == nil {
		clients = c.Engine.ClientsInAnyOrder()
	}
	for id := range ids["ID"] {
		if client := c.Engine.Client(id); client != nil && !client.Conn.Closed() {
			clients = append(clients, client)
		}
	}
	for keyword, matches := range filters {
		negated := strings.HasPrefix(keyword, "NOT-")
		clients = slices.DeleteFunc(clients, func(client *dispatch.Client) bool { return matches(client) == negated })
	}
	clients = slices.DeleteFunc(clients, func(client *dispatch.Client) bool { return skipCaller && client == c.Client })
	slices.SortFunc(clients, func(a, b *dispatch.Client) int { return cmp.Compare(a.Conn.ID(), b.Conn.ID()) })
	return clients, nil
}

func parseIDFilter(rest *parse.Options, ids map[int64]bool) (clientFilter, error) {
	for first := true; rest.More(); first = false {
		id, ok := number.ParseInt((*rest)[0])
		if !ok && first {
			return nil, parse.ErrSyntax
		} else if !ok {
			break
		}
		if id < 1 {
			return nil, resp.Error("ERR client-id should be greater than 0")
		}
		ids[id] = true
		rest.Next()
	}
	return func(client *dispatch.Client) bool { return ids[client.Conn.ID()] }, nil
}

// clientTexts holds the filters that compare one text. A client without it matches none.
var clientTexts = map[string]func(*dispatch.Client) string{
	"ADDR":     func(client *dispatch.Client) string { return client.Conn.RemoteAddr().String() },
	"LADDR":    func(client *dispatch.Client) string { return client.Conn.LocalAddr().String() },
	"NAME":     func(client *dispatch.Client) string { return client.Profile().Name },
	"LIB-NAME": func(client *dispatch.Client) string { return client.Profile().Library },
	"LIB-VER":  func(client *dispatch.Client) string { return client.Profile().LibraryVersion },
	"IP": func(client *dispatch.Client) string {
		host, _, _ := net.SplitHostPort(client.Conn.RemoteAddr().String())
		return host
	},
}

// parseClientFilter returns the same filter for a keyword and its NOT- form.
func parseClientFilter(c *Call, keyword string, arg []byte) (clientFilter, error) {
	switch name, text := strings.TrimPrefix(keyword, "NOT-"), string(arg); {
	case clientTexts[name] != nil:
		return func(client *dispatch.Client) bool { return text != "" && clientTexts[name](client) == text }, nil
	case name == "TYPE":
		// No client is of the type "master": a replica's link is not among them.
		class, known := map[string]server.Class{
			"normal": server.Normal, "pubsub": server.PubSub, "replica": server.Replica, "slave": server.Replica, "master": -1, "primary": -1,
		}[strings.ToLower(text)]
		if !known {
			return nil, resp.Errorf("ERR Unknown client type '%s'", text)
		}
		return func(client *dispatch.Client) bool { return client.Conn.Class() == class }, nil
	case name == "USER":
		user := c.Engine.Users.Get(text)
		if user == nil {
			return nil, resp.Errorf("ERR No such user '%s'", text)
		}
		return func(client *dispatch.Client) bool { return client.Profile().User == user }, nil
	case name == "DB":
		db, err := parseFilterNumber(keyword, arg)
		if last := int64(c.Databases() - 1); err == nil && (db < 0 || db > last) {
			err = resp.Errorf("ERR %s number should be between 0 and %d", keyword, last)
		}
		return func(client *dispatch.Client) bool { return int64(client.Profile().DB) == db }, err
	case name == "FLAGS":
		return parseLetterFilter(keyword, text, valkeyClientFlags, (*dispatch.Client).Flags)
	case name == "CAPA":
		return parseLetterFilter(keyword, text, "r", func(client *dispatch.Client) string { return client.Profile().Capabilities() })
	case keyword == "MAXAGE":
		return parseTimeFilter("maxage", arg, func(info server.Info) time.Duration { return info.Age })
	case keyword == "IDLE":
		return parseTimeFilter("idle", arg, func(info server.Info) time.Duration { return info.Idle })
	}
	return nil, parse.ErrSyntax
}

func parseFilterNumber(name string, arg []byte) (int64, error) {
	return parse.IntIn(arg, math.MinInt64, math.MaxInt64, resp.Errorf("ERR %s is not an integer or out of range", name))
}

func parseTimeFilter(name string, arg []byte, of func(server.Info) time.Duration) (clientFilter, error) {
	seconds, err := parseFilterNumber(name, arg)
	if err == nil && seconds <= 0 {
		err = resp.Errorf("ERR %s should be greater than 0", name)
	}
	return func(client *dispatch.Client) bool { return wholeSeconds(of(client.Conn.Info())) >= seconds }, err
}

// parseLetterFilter matches the clients that have all the letters.
func parseLetterFilter(keyword, letters, known string, of func(*dispatch.Client) string) (clientFilter, error) {
	if strings.Trim(letters, known) != "" {
		kind, negated := strings.CutPrefix(keyword, "NOT-")
		if !negated {
			keyword = "provided"
		}
		return nil, resp.Errorf("ERR Unknown %s found in the %s filter: %.128s", strings.ToLower(kind), keyword, letters)
	}
	wanted := string(slices.Compact(slices.Sorted(slices.Values([]byte(letters)))))
	return func(client *dispatch.Client) bool { return strings.Trim(wanted, of(client)) == "" }, nil
}
