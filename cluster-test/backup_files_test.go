package clustertest

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/move/destination"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/s3test"
)

func checkFileOf(t *testing.T, address string) (string, error) {
	output, err := exec.CommandContext(t.Context(), harness.Binary("holdfast"), "check-file", address).CombinedOutput()
	return string(output), err
}

func contentOf(t *testing.T, path ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

// dirWith copies a directory, unless that is empty, and then writes files. It deletes those without content.
func dirWith(t *testing.T, from string, files map[string][]byte) string {
	t.Helper()
	dir := t.TempDir()
	if from != "" {
		if err := os.CopyFS(dir, os.DirFS(from)); err != nil {
			t.Fatal(err)
		}
	}
	for name, content := range files {
		err := os.WriteFile(filepath.Join(dir, name), content, 0o600)
		if content == nil {
			err = os.Remove(filepath.Join(dir, name))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestAFileThatIsNotTheOneSavedIsNamedBeforeAnythingChanges(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 2})
	setNumbered(t, g.Client(), "old")
	older := backUp(t, g)
	setNumbered(t, g.Client(), "new")
	dir := backUp(t, g)
	setNumbered(t, g.Client(), "now")
	for _, address := range []string{dir, filepath.Join(dir, "manifest.json")} {
		if output, err := checkFileOf(t, address); err != nil {
			t.Fatal(output)
		} else {
			mustSay(t, output, fmt.Sprint("is sound: ", numberedKeys, " keys in 2 files"))
		}
	}
	second, manifest := contentOf(t, dir, "shard-2.rdb"), contentOf(t, dir, "manifest.json")
	otherSlots := bytes.Replace(bytes.Replace(manifest, []byte("0-8191"), []byte("0-999"), 1), []byte("8192-"), []byte("1000-"), 1)
	for want, files := range map[string]map[string][]byte{
		"shard-2.rdb is not the file that was saved":     {"shard-2.rdb": contentOf(t, older, "shard-2.rdb")},
		"its SHA-256 differs":                            {"shard-2.rdb": bytes.Replace(second, []byte("new"), []byte("odd"), 1)},
		fmt.Sprint("it has ", len(second)+1, " bytes"):   {"shard-2.rdb": append(bytes.Clone(second), 0)},
		"shard-1.rdb: file does not exist":               {"shard-1.rdb": nil},
		"keys, and the manifest says":                    {"manifest.json": otherSlots},
		"is not a whole backup: it has no manifest.json": {"manifest.json": nil, "backup.unfinished": {}},
	} {
		damaged := dirWith(t, dir, files)
		mustRefuse(t, g, want, "restore", damaged, "--merge", "--yes")
		output, err := checkFileOf(t, damaged)
		if mustSay(t, output, want); err == nil {
			t.Fatal("check-file passed: ", output)
		}
	}
	mustRefuse(t, g, "is not a whole backup", "restore", dirWith(t, dir, map[string][]byte{"manifest.json": nil}), "--merge", "--yes")
	mustRefuse(t, g, "name nothing else", "restore", dir, older, "--merge", "--yes")
	mustHoldNumbered(t, g.Client(), func(string) string { return "now" })
}

func TestPlainSnapshotsRestoreUnlessTwoHaveOneKey(t *testing.T) {
	t.Parallel()
	server := harness.StartStandalone(t)
	conn := nodetest.Dial(t, server.Addr())
	export := func(command string) []byte {
		conn.Expect("FLUSHALL", "+OK")
		conn.Expect(command, "+OK")
		conn.Expect("SAVE", "+OK")
		return contentOf(t, server.Dir(), "dump.rdb")
	}
	first, sameSlot, sameKey := export("MSET a 1 b 2"), export("MSET {a}2 3 c 4"), export("MSET b 5 d 6")
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if _, err := packer.Write(export("SET e 7")); err != nil || packer.Close() != nil {
		t.Fatal(err)
	}
	// Some services pad their files to a whole page.
	dir := dirWith(t, "", map[string][]byte{"x-0001.rdb": append(first, make([]byte, 300)...), "X-0002.RDB": sameSlot, "x-0003.rdb.gz": packed.Bytes(), "notes.txt": {}})
	other := filepath.Join(dirWith(t, "", map[string][]byte{"export": sameKey}), "export")

	g := harness.Start(t, harness.Options{Shards: 2, Proxies: 1})
	mustRefuse(t, g, `both have the key "b"`, "restore", dir, other, "--yes")
	mustRefuse(t, g, "cut.rdb: RDB data at offset", "restore", dirWith(t, dir, map[string][]byte{"cut.rdb": sameKey[:len(sameKey)-12]}), "--yes")
	mustSay(t, g.MustCLI("restore", dir, "--yes"), "Restore 5 keys of 3 RDB files")
	g.MustCLI("restore", other, "--match", "d", "--yes")
	nodetest.Dial(t, g.Proxies[0].Addr()).Expect("MGET a b {a}2 c d e", `["1", "2", "3", "4", "6", "7"]`)
}

func TestABucketHoldsABackupAndPlainSnapshots(t *testing.T) {
	t.Parallel()
	server, g := s3test.Start(t), harness.Start(t, harness.Options{Shards: 2})
	run := func(want string, succeeds bool, args ...string) {
		t.Helper()
		command := exec.CommandContext(t.Context(), harness.Binary("holdfast"), args...)
		command.Env = append(append(os.Environ(), server.Env()...), "HOLDFAST_SENTINELS="+strings.Join(g.SentinelAddrs(), ","))
		if output, err := command.CombinedOutput(); (err == nil) != succeeds || !strings.Contains(string(output), want) {
			t.Fatalf("holdfast %v: %v, want %q in:\n%s", args, err, want, output)
		}
	}
	address, all := server.Address(), fmt.Sprint(numberedKeys, " keys")
	setNumbered(t, g.Client(), "old")
	run("Saved "+all, true, "backup", address)
	run("is not empty", false, "backup", address)
	run("is sound: "+all, true, "check-file", address+"/manifest.json")
	setNumbered(t, g.Client(), "new")
	run("Restored "+all, true, "restore", address, "--merge", "--yes")
	mustHoldNumbered(t, g.Client(), func(string) string { return "old" })

	setNumbered(t, g.Client(), "exported")
	dir, exports := backUp(t, g), server.Address()
	store, err := destination.OpenWith(exports, server.Getenv)
	for _, shard := range []string{"1", "2"} {
		if err == nil {
			err = store.Create(t.Context(), "export-"+shard+".rdb", contentOf(t, dir, "shard-"+shard+".rdb"))
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	setNumbered(t, g.Client(), "new")
	run("of 1 RDB file", true, "restore", exports+"/export-2.rdb", "--merge", "--dry-run")
	run("of 2 RDB files", true, "restore", exports, "--merge", "--yes")
	mustHoldNumbered(t, g.Client(), func(string) string { return "exported" })
}
