package clients

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

const (
	// suiteVariable tells the test in its sandbox where go-redis's test program is.
	suiteVariable = "HOLDFAST_TEST_GOREDIS_SUITE"
	// Of the specs that pass on Redis, this many in a hundred must pass on Holdfast.
	requiredPercent = 98
	// Redis passes well over this many, unless the suite did not really run.
	fewestSpecs = 400
)

// TestGoRedissOwnSuitePassesAsOnRedis runs the specs of go-redis's commands_test.go, unchanged.
// They flush their server and dial fixed ports, so they get a network of their own.
func TestGoRedissOwnSuitePassesAsOnRedis(t *testing.T) {
	harness.Tool(t, nodetest.Redis)
	if os.Geteuid() != 0 {
		t.Skip("only root can make a network namespace")
	}
	if !harness.InSandbox() {
		t.Setenv(suiteVariable, buildSuite(t))
	}
	harness.Sandbox(t, func() {
		// The suite takes most of its time asleep, so all run at once.
		awaitRedis := startSuite(t, nodetest.StartPeer(t, nodetest.Redis))
		awaitHoldfast := startSuite(t, harness.StartStandalone(t, "--enable-debug-command", "yes").Addr())
		g := harness.Start(t, harness.Options{Proxies: 1, DownAfter: defaultDownAfter, NodeArgs: []string{"--enable-debug-command", "yes"}})
		awaitProxy := startSuite(t, g.ProxyAddrs()[0])
		redis := awaitRedis()
		compareOutcomes(t, "A node", redis, awaitHoldfast())
		compareOutcomes(t, "A proxy", redis, awaitProxy())
	})
}

// buildSuite compiles the tests of the go-redis that go.mod names. They are long, and not worth optimizing.
func buildSuite(t *testing.T) (program string) {
	source, err := exec.Command("go", "list", "-f", "{{.Dir}}", "github.com/redis/go-redis/v9").Output()
	must(t, "finding go-redis", err)
	program = filepath.Join(t.TempDir(), "suite")
	build := exec.Command("go", "test", "-c", "-vet=off", "-gcflags=-N -l", "-ldflags=-w", "-o", program)
	build.Dir, build.Env = strings.TrimSpace(string(source)), append(os.Environ(), "GOWORK=off")
	output, err := build.CombinedOutput()
	must(t, "building go-redis's tests: "+string(output), err)
	return program
}

// An outcome is what Ginkgo reports of one spec.
type outcome struct {
	ContainerHierarchyTexts           []string
	LeafNodeType, LeafNodeText, State string
	LeafNodeLocation                  struct{ LineNumber int }
	Failure                           struct {
		Message, ForwardedPanic string
		Location                struct{ LineNumber int }
	}
}

// startSuite returns a function that waits for the outcomes, by the specs' names.
func startSuite(t *testing.T, address string) (await func() map[string]outcome) {
	endpoints, report := filepath.Join(t.TempDir(), "endpoints.json"), filepath.Join(t.TempDir(), "report.json")
	must(t, "naming the server", os.WriteFile(endpoints, fmt.Appendf(nil, `{"db":{"endpoints":["redis://%s"]}}`, address), 0o600))
	// RE_CLUSTER makes it use that one server, and look for no ring, cluster or sentinels.
	suite := harness.StartCommand(t, "env", "RE_CLUSTER=true", "REDIS_VERSION=8.8", "REDIS_ENDPOINTS_CONFIG_PATH="+endpoints,
		os.Getenv(suiteVariable), "-test.run=^TestGinkgoSuite$", "-ginkgo.focus-file=/commands_test", "-ginkgo.seed=1",
		"-ginkgo.timeout=4m", "-ginkgo.no-color", "-ginkgo.succinct", "-ginkgo.json-report="+report)
	return func() map[string]outcome {
		suite.State() // Some specs fail on both servers.
		text, err := os.ReadFile(report)
		must(t, "the suite's report", err)
		var suites []struct{ SpecReports []outcome }
		must(t, "the suite's report", json.Unmarshal(text, &suites))
		outcomes := map[string]outcome{}
		for _, o := range suites[0].SpecReports {
			if o.LeafNodeType == "It" {
				outcomes[fmt.Sprintf("%s: %s (line %d)", strings.Join(o.ContainerHierarchyTexts, " "), o.LeafNodeText, o.LeafNodeLocation.LineNumber)] = o
			}
		}
		return outcomes
	}
}

func compareOutcomes(t *testing.T, server string, redis, holdfast map[string]outcome) {
	wanted, passed := 0, 0
	for _, name := range slices.Sorted(maps.Keys(redis)) {
		if redis[name].State != "passed" {
			continue
		}
		wanted++
		if ours := holdfast[name]; ours.State == "passed" {
			passed++
		} else {
			why := strings.Join(strings.Fields(cmp.Or(ours.Failure.ForwardedPanic, ours.Failure.Message)), " ")
			t.Logf("%s %s at line %d: %.300s", name, ours.State, ours.Failure.Location.LineNumber, why)
		}
	}
	t.Logf("%s passes %d of the %d specs that Redis passes", server, passed, wanted)
	if wanted < fewestSpecs || 100*passed < requiredPercent*wanted {
		t.Errorf("at least %d%% of at least %d specs must pass", requiredPercent, fewestSpecs)
	}
}
