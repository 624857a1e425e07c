package pace

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestAppendGivesWhatTheBuiltInGives(t *testing.T) {
	data := make([]byte, 3*pieceBytes+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // It never fails.
	var got, want []byte
	for _, size := range []int{0, 5, pieceBytes, pieceBytes + 1, len(data), 2 * pieceBytes} {
		if got, want = Append(got, data[:size]), append(want, data[:size]...); !bytes.Equal(got, want) {
			t.Fatal("they differ after a part of", size)
		}
	}
}
