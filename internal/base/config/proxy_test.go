package config

import (
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/ceiling"
)

func loadProxy(args ...string) (*Proxy, error) {
	return Load[Proxy](append([]string{"--sentinels", "127.0.0.1:26379"}, args...))
}

func TestAProxyRefusesWhatItWouldNotDo(t *testing.T) {
	for line, want := range map[string]string{
		"requirepass x":               "the nodes check the passwords",
		"requirepass-file x":          "the nodes check the passwords",
		"user ann on":                 "the nodes check the passwords",
		"aclfile x":                   "the nodes check the passwords",
		"rename-command keys k":       "the nodes run the commands",
		"down-after-milliseconds 500": "takes the sentinels' value",
		"maxmemory 1gb":               "maxmemory: a proxy has no such setting",
		"quorum 2":                    "quorum: a proxy has no such setting",
		"hold-timout 1":               `the nearest name is "hold-timeout"`,
		"hold-timeout 0":              "above 0",
		"hold-timeout -1s":            "above 0",
		"sentinels":                   "add --sentinels",
		"port 0":                      "nowhere to listen",
	} {
		if _, err := loadProxy("--" + line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestAProxySharesTheEnvironmentOfItsGroup(t *testing.T) {
	t.Setenv("HOLDFAST_REQUIREPASS", "for the nodes")
	t.Setenv("HOLDFAST_CLUSTER_SECRET", "for all")
	p, err := loadProxy("--port", "65000")
	if err != nil || p.RequirePass != "" || p.ClusterSecret != "for all" {
		t.Fatalf("got %+v, %v", p, err)
	}
}

func TestHoldTimeoutIsInSecondsUnlessItHasAUnit(t *testing.T) {
	for text, want := range map[string]time.Duration{"7": 7 * time.Second, "500ms": 500 * time.Millisecond, "2M": 2 * time.Minute} {
		if p, err := loadProxy("--hold-timeout", text); err != nil || p.HoldTimeout != want {
			t.Errorf("%s: got %+v, %v", text, p, err)
		}
	}
}

func TestAProxyDividesItsCeiling(t *testing.T) {
	for line, want := range map[string]int64{
		"maxmemory-clients auto": 500e6, "maxmemory-clients 10%": 100e6, "maxmemory-clients 7m": 7e6, "maxmemory-clients 0": 0,
		"memory-ceiling 20%": 100e6,
	} {
		p, err := loadProxy("--" + line)
		if err != nil {
			t.Fatal(err)
		}
		if p.SetSystemCeiling(ceiling.Ceiling{Bytes: 1e9}); p.ClientMemoryLimit() != want {
			t.Errorf("%s: the limit is %d, want %d", line, p.ClientMemoryLimit(), want)
		}
	}
}
