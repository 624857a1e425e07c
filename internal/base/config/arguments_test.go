package config

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestArgumentsAreReadAsRedisReadsThem(t *testing.T) {
	common := writeFile(t, "appendonly yes\nsave \"\"")
	for _, c := range []struct {
		args []string
		file string
	}{
		{[]string{"--maxmemory 1gb", "--maxmemory-policy allkeys-lru"}, "maxmemory 1gb\nmaxmemory-policy allkeys-lru"},
		{[]string{`--requirepass "a b=c"`, "--port ", "7000"}, "requirepass 'a b=c'\nport 7000"},
		{[]string{"--save 20 1", "--save", "30 2", "--save", "40", "3"}, "save 20 1 30 2 40 3"},
		{[]string{"--save", ""}, `save ""`},
		{[]string{`--save ""`}, `save ""`},
		{[]string{"--save", `""`}, `save ""`},
		{[]string{"--save", "--port", "7000"}, "save ''\nport 7000"},
		{[]string{"--requirepass", "", "--port", "7000"}, "port 7000"},
		{[]string{"--requirepass", "--dashes", "--masterauth", "-"}, "requirepass --dashes\nmasterauth -"},
		{[]string{"--requirepass=a b"}, "requirepass 'a b'"},
		{[]string{"--bind", "* -::*"}, "bind * -::*"},
		{[]string{"--bind", "*", "-::*"}, "bind * -::*"},
		{[]string{"--replicaof", "db 6379"}, "replicaof db 6379"},
		{[]string{"--port", "7000", "--include", common}, "port 7000\nappendonly yes\nsave ''"},
		{[]string{"--port", "0", "--unixsocket", "s", "--unixsocketperm", "0770"}, "port 0\nunixsocket s\nunixsocketperm 770"},
		{[]string{"--shutdown-on-sigterm", "NOW nosave"}, "shutdown-on-sigterm nosave now"},
	} {
		if diff := cmp.Diff(mustLoad[Node](t, writeFile(t, c.file)).Lookup("*"), mustLoad[Node](t, c.args...).Lookup("*")); diff != "" {
			t.Errorf("%q: %s", c.args, diff)
		}
	}
}

func TestTheStandardInputComesBetweenTheFileAndTheFlags(t *testing.T) {
	defer func(original *os.File) { os.Stdin = original }(os.Stdin)
	file := writeFile(t, "port 1\nmaxclients 1\ndatabases 1")
	for _, args := range [][]string{{file, "--port", "3", "-"}, {"-", "--port", "3", "--databases", "1"}} {
		input, err := os.Open(writeFile(t, "port 2\r\nmaxclients 2"))
		if err != nil {
			t.Fatal(err)
		}
		os.Stdin = input
		if got := mustLoad[Node](t, args...).Get(); got.Port != 3 || got.MaxClients != 2 || got.Databases != 1 {
			t.Errorf("%q: port %d, maxclients %d, databases %d", args, got.Port, got.MaxClients, got.Databases)
		}
		input.Close()
	}
}

func TestWhatCannotWorkIsRefusedWithTheReason(t *testing.T) {
	for args, want := range map[string]string{
		"--loadmodule /lib/rejson.so":                "loadmodule: Holdfast loads no modules",
		"--search-timeout 5":                         "remove this setting of a module",
		"--bf.bloom-capacity 5":                      "remove this setting of a module",
		"--sentinel":                                 "start holdfast-sentinel",
		"--sentinel monitor m 127.0.0.1 6379 2":      "start holdfast-sentinel",
		"--cluster-enabled yes":                      "holdfast up",
		"--test-memory 4":                            "no test of the machine's memory",
		"--port 0":                                   "there is nowhere to listen",
		"--bind":                                     "there is nowhere to listen",
		"--port 0 --unixsocket s --sentinels a:1":    "reach each other over TCP",
		"--unixsocketperm 778":                       "octal",
		"--requirepass --appendonly yes":             "requirepass takes one value, but has 0",
		"--requirepass --appendonly=yes":             "requirepass takes one value, but has 0",
		"--rename-command flushall":                  `or "" to disable`,
		"--shutdown-on-sigint save nosave":           "can't be used simultaneously",
		"-p 6379":                                    `unexpected argument "-p"`,
		"--rename-command get " + tooLongForACommand: "at most 256 bytes",
	} {
		if _, err := Load[Node](strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", args, err, want)
		}
	}
}

var tooLongForACommand = strings.Repeat("x", MaxCommandName+1)

func TestASentinelPassesOverWhatIsNotItsOwn(t *testing.T) {
	path := writeFile(t, "sentinel rename-command m CONFIG other\nlatency-tracking-info-percentiles 50 99\nmasterauth secret\n"+
		"sentinel known-sentinel m ::1 5 id\nsentinel known-sentinel n ::1 5 id\nsentinel announce-ip a")
	got := mustLoad[Sentinel](t, path, "--sentinel", "--port", "7").Get()
	want := []string{"latency-tracking-info-percentiles", "masterauth", "sentinel rename-command"}
	if !slices.Equal(got.Ignored(), want) || got.Renames != nil || !slices.Equal(got.Inherited.Peers, []string{"[::1]:5"}) || got.AnnounceIP != "a" || got.Port != 7 {
		t.Errorf("got %+v", got)
	}
	for line, want := range map[string]string{
		"sentinel notification-script m /x.sh": "+switch-master",
		"sentinel monitor m 127.0.0.1":         "takes a name, a host, a port and a quorum",
		"sentinel known-sentinel m a":          "takes a name, a host and a port",
		"sentinel parallel-sync m 1":           `the nearest name is "parallel-syncs"`,
	} {
		if _, err := Parse[Sentinel]([]string{line}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", line, err, want)
		}
	}
}

func TestRenamesSurviveARewriteWhereverTheyWereGiven(t *testing.T) {
	path := writeFile(t, "include "+writeFile(t, "rename-command GET tmp")+"\nrename-command SET get")
	args := []string{path, "--rename-command", "tmp", "set", "--rename-command", "FLUSHALL", ""}
	if err := mustLoad[Node](t, args...).Rewrite(); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{args, {path}} {
		commands := map[string]int{"get": 1, "set": 2, "flushall": 3}
		if err := Rename(commands, mustLoad[Node](t, args...).Get().Renames); err != nil || !cmp.Equal(commands, map[string]int{"set": 1, "get": 2}) {
			t.Errorf("%q: %v, %v", args, commands, err)
		}
	}
}

func FuzzArguments(f *testing.F) {
	f.Add("a.conf\n--save\n--port=1\n--requirepass\n--x\n--bind '* -::*'\n-")
	rows := Default[Node]().table()
	f.Fuzz(func(t *testing.T, lines string) {
		args := strings.Split(lines, "\n")
		given, err := rows.parseArguments(args)
		if err == nil && (len(given.flags) > len(args) || slices.ContainsFunc(given.flags, func(words []string) bool { return len(words) == 0 })) {
			t.Errorf("got %q", given.flags)
		}
	})
}

func TestToolsAreGivenAWholePathForDir(t *testing.T) {
	here := t.TempDir()
	t.Chdir(here)
	for want, args := range map[string][]string{here: nil, here + "/data": {"--dir", "./data/"}} {
		if got := mustLoad[Node](t, args...).Lookup("dir"); len(got) != 1 || got[0].Value != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}
