package node_test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/disk"
	"github.com/holdfast-kv/holdfast/internal/persist/aof"
)

const (
	manifestFile = "appendonlydir/appendonly.aof.manifest"
	baseFile     = "appendonlydir/appendonly.aof.1.base.rdb"
	firstFile    = "appendonlydir/appendonly.aof.1.incr.aof"
	secondFile   = "appendonlydir/appendonly.aof.2.incr.aof"
)

// twoIncrements returns the files of a node that stopped cleanly after a rewrite had failed.
func twoIncrements(t *testing.T) image {
	p, d := startOnTestDisk(t, "--appendonly", "yes")
	p.expect("SET a 1", "+OK")
	d.fail("rename", "base", errors.New("no"))
	p.expect("BGREWRITEAOF", "+Background")
	p.awaitInfo("aof_last_bgrewrite_status", "err")
	p.expect("SET b 2", "+OK")
	p.mustStop()
	return p.files()
}

func TestFilesThatAreNotAsTheyWereWrittenStopTheStart(t *testing.T) {
	sound, other := twoIncrements(t), twoIncrements(t)
	replace := func(name, old, text string) func(image) {
		return func(files image) { files[name] = strings.Replace(files[name], old, text, 1) }
	}
	unlist := func(name string) func(image) {
		return func(files image) {
			files[manifestFile] = regexp.MustCompile("file "+filepath.Base(name)+".*\n").ReplaceAllString(files[manifestFile], "")
		}
	}
	for name, test := range map[string]struct {
		edit func(image)
		want string
	}{
		"a command cut out":      {replace(secondFile, setB, ""), "2.incr.aof is damaged at offset"},
		"a command put in":       {replace(firstFile, "\r\n#[", "\r\n"+setB+"#["), "1.incr.aof is damaged at offset"},
		"a changed value":        {replace(firstFile, "a\r\n$1\r\n1", "a\r\n$1\r\n7"), "does not match its checksum"},
		"a cut end":              {func(f image) { f[secondFile] = f[secondFile][:strings.LastIndex(f[secondFile], "#[")] }, "it was cut"},
		"an end that seems torn": {func(f image) { f[secondFile] = f[secondFile][:len(f[secondFile])-5] }, "it was cut"},
		"an emptied part":        {func(f image) { f[firstFile] = "" }, "1.incr.aof is damaged"},
		"an extended part":       {func(f image) { f[firstFile] += setB }, "1.incr.aof is damaged"},
		"swapped parts":          {func(f image) { f[firstFile], f[secondFile] = f[secondFile], f[firstFile] }, "1.incr.aof is damaged"},
		"another node's part":    {func(f image) { f[secondFile] = other[secondFile] }, "not the file that the manifest was written for"},
		"another node's base":    {func(f image) { f[baseFile] = other[baseFile] }, "1.base.rdb is damaged"},
		"a missing part":         {func(f image) { delete(f, firstFile) }, "1.incr.aof: no such file"},
		"an unlisted base":       {unlist(baseFile), "the manifest lists other parts"},
		"an unlisted last part":  {unlist(secondFile), "the manifest lists other parts"},
		"a missing manifest":     {func(f image) { delete(f, manifestFile); delete(f, secondFile) }, "manifest is missing"},
	} {
		t.Run(name, func(t *testing.T) {
			p, files := newProcess(t), maps.Clone(sound)
			maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, ".pending") })
			test.edit(files)
			files.writeTo(t, p.dir)
			p.expectRefusalToStart(test.want)
		})
	}
}

func TestAcceptedEditLoadsInPlaceOfTheSnapshotAndClaimsNoHistory(t *testing.T) {
	p := startNode(t, bothFiles...)
	p.expect("SET k v", "+OK")
	p.expect("FLUSHALL", "+OK")
	id := p.info("master_replid")
	p.mustStop()
	edited := regexp.MustCompile(`(?i)\*1\r\n\$8\r\nFLUSHALL\r\n`).ReplaceAllString(p.files()[firstFile], "")
	image{firstFile: edited}.writeTo(t, p.dir)
	p.expectRefusalToStart("check-file --accept-edit")
	kept, err := aof.Repair(disk.OS{}, filepath.Join(p.dir, manifestFile), nil)
	if text, _ := os.ReadFile(filepath.Join(kept, filepath.Base(firstFile))); err != nil || string(text) != edited || p.vouchesFor() != "" {
		t.Fatalf("%v, and kept %q", err, text)
	}
	p.start(bothFiles...)
	p.expect("GET k", `"v"`)
	if ids := p.info("master_replid") + p.info("master_replid2"); strings.Contains(ids, id) {
		t.Fatal("it still claims the old history")
	}
	p.expect("SET k w", "+OK")
	p.stopWithoutSaving()
	p.start(bothFiles...)
	p.expect("GET k", `"w"`)
	p.expectDataSurvivesARestart(bothFiles...)
}

func TestSnapshotDoesNotUndoAnAcceptedCut(t *testing.T) {
	p := startNode(t, bothFiles...)
	p.expect("SET k v", "+OK")
	before := image{firstFile: p.files()[firstFile]}
	p.expect("FLUSHALL", "+OK")
	p.mustStop()
	before.writeTo(t, p.dir)
	if _, err := aof.Repair(disk.OS{}, filepath.Join(p.dir, manifestFile), nil); err != nil {
		t.Fatal(err)
	}
	p.expectRefusalToStart("Move the one that you do not want")
	p.remove("dump.rdb")
	p.start(bothFiles...)
	p.expect("GET k", `"v"`)
}

func TestCommandsThatAnotherServerAppendedLoadWithoutTheHistory(t *testing.T) {
	running := startNode(t, "--appendonly", "yes")
	running.expect("SET a 1", "+OK")
	p, files := newProcess(t), running.files()
	// Another server takes the file only once its padding is cut off.
	files[firstFile] = strings.TrimRight(files[firstFile], "~") + setB
	files.writeTo(t, p.dir)
	if run := p.vouchesFor(); run != "" {
		t.Fatalf("it vouches for %s", run)
	}
	p.start(appendOnly...)
	p.expect("MGET a b", `["1", "2"]`)
	p.expectInfo("master_replid2", strings.Repeat("0", 40))
	p.expect("SET c 3", "+OK")
	p.expectDataSurvivesARestart(appendOnly...)
}
