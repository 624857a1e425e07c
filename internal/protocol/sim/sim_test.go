package sim

import (
	"bytes"
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/testing/variant"
)

var (
	allVariants  = flag.Bool("all-variants", false, "build and run every broken variant, and not only a few")
	variantSeeds = flag.String("variant-seeds", "100000", "how many seeds may pass before a variant must be caught")
)

const simulate = "./simulate"

func TestASeedReplaysItsRunExactly(t *testing.T) {
	var previous []byte
	for i := range uint64(80) {
		seed := 1 + i
		if i >= 60 {
			seed = FirstProxySeed + i - 60
		}
		var first, second bytes.Buffer
		a, b, untraced := Run(seed, Options{Trace: &first}), Run(seed, Options{Trace: &second}), Run(seed, Options{})
		if !bytes.Equal(first.Bytes(), second.Bytes()) || a.Steps != b.Steps {
			t.Fatalf("seed %d ran in two ways", seed)
		}
		if a.Steps != untraced.Steps || a.Reached != untraced.Reached {
			t.Fatalf("the trace changes the run of seed %d", seed)
		}
		_, story, _ := bytes.Cut(first.Bytes(), []byte("\n"))
		if bytes.Equal(story, previous) {
			t.Fatalf("seed %d repeats the one before", seed)
		}
		previous = story
	}
}

// The seeds run in a program of their own, which the race detector does not slow down.
func TestSeedsKeepEveryInvariantAndReachEveryMilestone(t *testing.T) {
	program := filepath.Join(t.TempDir(), "simulate")
	for _, command := range []*exec.Cmd{
		exec.Command("go", "build", "-o", program, simulate),
		exec.Command(program, "-seeds", "4000"),
		exec.Command(program, "-first", fmt.Sprint(FirstProxySeed), "-seeds", "1500"),
	} {
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
	}
}

func TestBrokenVariantsAreCaught(t *testing.T) {
	variants, err := variant.Load("testdata")
	if err != nil {
		t.Fatal(err)
	}
	always := []string{"commit-awaits-any-replica", "lease-is-not-waited-out", "restart-trusts-the-master", "migration-resumes-unasked", "session-old-link-is-not-fenced"}
	for _, name := range always {
		if !slices.ContainsFunc(variants, func(v variant.Variant) bool { return v.Name == name }) {
			t.Errorf("there is no variant %s", name)
		}
	}
	for _, v := range variants {
		t.Run(v.Name, func(t *testing.T) {
			t.Parallel()
			if *allVariants || slices.Contains(always, v.Name) {
				catch(t, v)
			} else if _, err := v.Overlay(t.TempDir()); err != nil {
				t.Fatal(err)
			}
		})
	}
}

var violation = regexp.MustCompile(`^seed \d+: (\S+) at .*`)

func catch(t *testing.T, v variant.Variant) {
	program, err := v.Build(t.TempDir(), simulate)
	if err != nil {
		t.Fatal(err)
	}
	first := 1
	if strings.HasPrefix(v.Name, "session-") || strings.HasPrefix(v.Name, "crossing-") {
		first = FirstProxySeed
	}
	output, _ := exec.Command(program, "-first", fmt.Sprint(first), "-seeds", *variantSeeds, "-only", v.CaughtBy).CombinedOutput()
	found := violation.FindStringSubmatch(string(output))
	if lines := strings.Split(strings.TrimSpace(string(output)), "\n"); found == nil || found[1] != v.CaughtBy {
		t.Fatalf("%s did not fire in %s seeds: %s", v.CaughtBy, *variantSeeds, lines[len(lines)-1])
	}
	t.Log(found[0])
}
