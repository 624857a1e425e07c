package aof

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

func loadText(text string) (*loader, error) {
	l := &loader{sink: Sink{
		Snapshot: func(r *bufio.Reader) (log.Point, error) {
			_, err := r.Discard(len("REDIS"))
			return log.Point{}, err
		},
		Apply: func(db int, _ []resp.Command) (int, error) { return db, nil },
	}}
	return l, l.load(io.NewSectionReader(strings.NewReader(text), 0, int64(len(text))), true)
}

var sample = string(note{Point: log.Point{ID: strings.Repeat("a", 40), Offset: 7}, run: "r", claim: all}.append(nil)) +
	"*1\r\n$5\r\nMULTI\r\n*2\r\n$3\r\nDEL\r\n$1\r\nk\r\n*1\r\n$4\r\nEXEC\r\n#+14\r\n#TS:5\r\n*2\r\n$3\r\nDEL\r\n$1\r\nk\r\n"

func TestEveryPrefixOfAFileIsWholeOrTorn(t *testing.T) {
	for length := range len(sample) {
		_, err := loadText(sample[:length] + "\x00\x00\x00")
		if damage, ok := errors.AsType[*Damage](err); !ok || !damage.Torn {
			t.Errorf("the first %d bytes: %v", length, err)
		}
	}
}

func TestCommandAfterAFinalNoteMakesThePlaceUnknown(t *testing.T) {
	if l, err := loadText(strings.Replace(sample, " all", " final", 1)); err != nil || l.note.ID != "" {
		t.Fatalf("%+v, %v", l.note, err)
	}
}

func TestAnEmptyLastPartIsContinuedFromItsStart(t *testing.T) {
	parts := []Part{{Path: filepath.Join(t.TempDir(), "torn")}, {Path: filepath.Join(t.TempDir(), "empty")}}
	if err := errors.Join(os.WriteFile(parts[0].Path, []byte(sample+"*3\r\n$3"), 0o600), os.WriteFile(parts[1].Path, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	l, _ := loadText("")
	if loaded, err := Load(parts, l.sink); err == nil || loaded.size != 0 || loaded.sum != 0 {
		t.Errorf("%+v, %v", loaded, err)
	}
}

func FuzzWhatComesBeforeDamageLoads(f *testing.F) {
	framed, _ := framedSample()
	f.Add(sample)
	f.Add(framed + sample)
	f.Add(framed[:len(framed)-20] + string(paddingSector[(len(framed)-20)%sectorBytes:]) + "x" + string(paddingSector[1:]) + string(paddingSector))
	f.Add(framed[:len(framed)-20])
	f.Add("REDIS" + sample + "*1\r\n$99\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		damaged, err := loadText(text)
		if damage, ok := errors.AsType[*Damage](err); ok {
			if cut, err := loadText(text[:damage.Good]); err != nil || cut.commands != damaged.commands || damage.At < damage.Good {
				t.Fatalf("after %v: %v", damage, err)
			}
		}
	})
}

func FuzzManifestNamesOnlyFilesInItsDirectory(f *testing.F) {
	f.Add("file a.1.base.rdb seq 1 type b\r\n# x\nfile old seq 1 type h\nfile \"a 1\" seq 1 type i startoffset 0\n")
	f.Add("file a seq 1 type b\n" + pinPrefix + "a 5 0000beef\n")
	f.Add("file . seq 1 type b\n")
	f.Add("file ../a seq 1 type b\n")
	f.Fuzz(func(t *testing.T, text string) {
		parts, err := parseManifest("dir", text)
		if err != nil && !strings.HasPrefix(err.Error(), "line ") {
			t.Fatal(err)
		}
		for _, part := range parts {
			if filepath.Dir(part.Path) != "dir" {
				t.Fatal(part.Path)
			}
		}
	})
}
