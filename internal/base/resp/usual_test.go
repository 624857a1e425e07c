package resp

import (
	"bytes"
	"slices"
	"strings"
	"testing"
)

func checkUsual(t *testing.T, input []byte) (taken bool) {
	var quick, plain Reader
	limits := Limits{MaxBulkBytes: 1 << 20}
	size := quick.parseUsual(input, limits)
	if size > 0 {
		if want, err := plain.parseArray(input, limits); size != want || err != nil || !slices.EqualFunc(quick.args, plain.args, bytes.Equal) {
			t.Fatalf("%q gives %q in %d bytes, and not %q in %d: %v", input, quick.args, size, plain.args, want, err)
		}
	}
	return size > 0
}

func usualCommand() []byte {
	var w Writer
	w.BulkStrings("SET", "", "ten bytes!", strings.Repeat("v", 100))
	return w.Buffer
}

func TestTheQuickParserTakesNothingThatThePlainOneReadsOtherwise(t *testing.T) {
	command := usualCommand()
	if !checkUsual(t, command) {
		t.Fatal("it does not take a usual command")
	}
	for at := range command {
		checkUsual(t, command[:at])
		for other := range 256 {
			checkUsual(t, slices.Concat(command[:at], []byte{byte(other)}, command[at+1:], command))
		}
	}
}

func FuzzTheQuickParserAgreesWithThePlainOne(f *testing.F) {
	f.Add(usualCommand())
	f.Fuzz(func(t *testing.T, input []byte) { checkUsual(t, input) })
}
