package rdb

import (
	"fmt"
	"strings"
	"testing"
)

// Attached is one class of metadata, KMT1, with the flags given and a field of each kind.
func Attached(flags byte) string {
	return "\xf3\x01" + string(flags) + "\xf5\xc4\x28" + "\x01\x07\x02\x07\x03four\x04eight...\x05\x02ab\x00"
}

func TestWhatOnlyAPeerHasIsSkippedIfThatIsSafeAndElseNamed(t *testing.T) {
	const key, end = "\x00\x01k\x01v", "\xff\x00\x00\x00\x00\x00\x00\x00\x00"
	for file, want := range map[string]string{
		"REDIS0014" + Attached(1) + key:           "<nil>",
		"REDIS0014" + Attached(0) + key:           `module class "KMT1"`,
		"REDIS0014\x1c\x01k\x01\x00\x00\x03\x01x": `key "k": Holdfast lacks Redis's array type`,
		"VALKEY080\xf3\x03job\x01\x00\x05" + key:  "<nil>",
	} {
		keys, err := load(t, []byte(file+end), keepAll)
		if !strings.Contains(fmt.Sprint(err), want) || err == nil && len(keys) != 1 {
			t.Errorf("%q gives %v and %v, want %s", file, keys, err, want)
		}
	}
}
