package deploy

import (
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/version"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
)

// upProcesses is three shards with a replica each, three sentinels and a proxy.
const upProcesses = 10

func TestACloneInstallsAndPacksBinariesThatServe(t *testing.T) {
	t.Parallel()
	harness.Tool(t, "git")
	repository := must(filepath.Abs(".."))
	if _, err := os.Stat(filepath.Join(repository, ".git")); err != nil {
		t.Skip("this is no git checkout")
	}
	clone, prefix, unpacked := t.TempDir(), filepath.Join(t.TempDir(), "a prefix"), t.TempDir()
	platform := runtime.GOOS + "_" + runtime.GOARCH
	name := "holdfast_" + version.Holdfast + "_" + platform
	run(t, clone, "git", "clone", "--quiet", "--depth=1", "file://"+repository, ".")
	run(t, clone, "make", "install", "PREFIX="+prefix)
	run(t, clone, "make", "dist", "PLATFORMS="+platform)

	archive := filepath.Join(clone, "dist", name+".tar.gz")
	want := fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(must(os.ReadFile(archive))), name)
	if got := string(must(os.ReadFile(filepath.Join(clone, "dist", "SHA256SUMS")))); got != want {
		t.Errorf("SHA256SUMS is %q, want %q", got, want)
	}
	run(t, unpacked, "tar", "-xzf", archive)
	check(os.RemoveAll(clone))

	for _, dir := range []string{filepath.Join(prefix, "bin"), filepath.Join(unpacked, name)} {
		for _, program := range []string{"holdfast", "holdfast-node", "holdfast-sentinel"} {
			path := filepath.Join(dir, program)
			if printed := run(t, dir, path, "--version"); !strings.HasSuffix(printed, " "+version.Holdfast+"\n") {
				t.Errorf("%s --version prints %q", program, printed)
			}
			mustBeStatic(t, path)
		}
		mustServe(t, filepath.Join(dir, "holdfast"))
	}
}

func TestGoInstallGivesAWholeInstallation(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	run(t, "..", "env", "GOBIN="+dir, "go", "install", "./cmd/holdfast")
	mustServe(t, filepath.Join(dir, "holdfast"))
}

func mustBeStatic(t *testing.T, path string) {
	if runtime.GOOS != "linux" {
		return
	}
	file := must(elf.Open(path))
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Errorf("%s needs a dynamic loader", path)
	}
}

// mustServe runs holdfast up in an empty directory, with nothing else on PATH.
func mustServe(t *testing.T, holdfast string) {
	t.Run("up", func(t *testing.T) {
		port, metricsPort := freeport.BlockFor(t, upProcesses), freeport.BlockFor(t, upProcesses)
		output := start(t, "sh", "-c", `cd "$0" && PATH= exec "$@"`, t.TempDir(), holdfast, "up", "--port", fmt.Sprint(port), "--metrics-port", fmt.Sprint(metricsPort))
		page := fmt.Sprint("http://127.0.0.1:", metricsPort, "/")
		harness.Eventually(t, "up names its page", func() bool { return strings.Contains(output(), page) })
		client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{fmt.Sprint("127.0.0.1:", port)}})
		defer client.Close()
		writeKeys(t, client)
		readKeys(t, client)
		plain := redis.NewClient(&redis.Options{Addr: fmt.Sprint("127.0.0.1:", port+upProcesses-1)})
		defer plain.Close()
		readKeys(t, plain)
		if status, body := harness.Get(page); status != http.StatusOK || !strings.Contains(body, `id="shard-3"`) {
			t.Errorf("the page is %d: %s", status, body)
		}
	})
}

// keys are in the first, second and last third of the slots.
var keys = []string{"b", "c", "a"}

func writeKeys(t *testing.T, client redis.Cmdable) {
	t.Helper()
	for _, key := range keys {
		if err := client.Set(t.Context(), key, "kept", 0).Err(); err != nil {
			t.Fatal(err)
		}
	}
}

func readKeys(t *testing.T, client redis.Cmdable) {
	t.Helper()
	for _, key := range keys {
		if value, err := client.Get(t.Context(), key).Result(); value != "kept" {
			t.Fatalf("%s is %q, %v", key, value, err)
		}
	}
}
