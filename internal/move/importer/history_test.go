package importer

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestOnlyASourceThatHasNotGoneBackIsFollowedOrCopiedAgain(t *testing.T) {
	const reach = 5_000_000
	now := time.Unix(1000, 0)
	n := note{ID: "old", Addr: "a:1", RunID: "run", Keys: 100, Seen: 940}
	for _, c := range []struct{ addr, fields, want string }{
		{"a:1", "master_replid:old master_repl_offset:5000000", "continues"},
		{"b:1", "master_replid2:old second_repl_offset:5000001", "continues"},
		{"b:1", "master_replid:old master_repl_offset:9 role:slave", "waits"},
		{"b:1", "master_replid2:old second_repl_offset:5000000 uptime_in_seconds:99", "copies"},
		{"b:1", "master_replid2:old second_repl_offset:9 uptime_in_seconds:99", "stops"},
		{"b:1", "master_replid2:old second_repl_offset:5000000 uptime_in_seconds:5", "stops"},
		{"a:1", "master_replid2:old second_repl_offset:5000000 uptime_in_seconds:99", "stops"},
		{"a:1", "run_id:run db0:keys=95", "copies"},
		{"a:1", "run_id:run db0:keys=95 role:slave", "stops"},
		{"a:1", "run_id:run", "stops"},
		{"a:1", "aof_enabled:1 db0:keys=50 db3:keys=45", "copies"},
		{"a:1", "aof_enabled:1 db0:keys=50", "stops"},
		{"b:1", "aof_enabled:1 db0:keys=500", "stops"},
		{"a:1", "db0:keys=500", "stops"},
	} {
		server := parseInfo(strings.ReplaceAll("role:master master_replid:new run_id:other "+c.fields, " ", "\r\n"))
		got := "copies"
		switch v := judge(n, reach, c.addr, server, now); {
		case v.continues:
			got = "continues"
		case errors.As(v.refusal, new(broken)):
			got = "waits"
		case v.refusal != nil:
			got = "stops"
		}
		if got != c.want {
			t.Errorf("with %s at %s the import %s, want that it %s", c.fields, c.addr, got, c.want)
		}
	}
}

func FuzzParseInfo(f *testing.F) {
	f.Add("db0:keys=3,expires=1\r\nslave0:ip=::1,port=7\r\nmodule:name=lua,ver=1\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		server := parseInfo(text)
		if databases := server.databases(); len(databases) > 0 && databases[0] < 0 || len(server.replicas()) > len(server) {
			t.Fatalf("found the databases %v, and the replicas %v", databases, server.replicas())
		}
	})
}
