package overflow

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

func TestTheConsumerGetsEveryByteInOrder(t *testing.T) {
	for seed := range uint64(8) {
		random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		if seed%4 == 0 {
			dir = filepath.Join(dir, "missing")
		}
		input := make([]byte, 4<<20)
		_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(input) // It never fails.
		var output bytes.Buffer
		hurry := false
		w := New(&output, dir, func() bool { return hurry })
		for rest := input; len(rest) > 0; {
			size := min(len(rest), 1+random.IntN(1<<random.IntN(20)))
			hurry = random.IntN(3) > 0
			if _, err := w.Write(rest[:size]); err != nil {
				t.Fatal(err)
			}
			rest = rest[size:]
		}
		if err := w.Close(); err != nil || !bytes.Equal(output.Bytes(), input) {
			t.Errorf("seed %d: got %d bytes, which differ from the %d written, and the error %v", seed, output.Len(), len(input), err)
		}
	}
}

func TestAProducerInAHurryDoesNotWaitForTheConsumer(t *testing.T) {
	reader, writer := io.Pipe()
	dir := t.TempDir()
	w := New(writer, dir, func() bool { return true })
	if _, err := w.Write(make([]byte, 10*pieceBytes)); err != nil {
		t.Fatal(err)
	}
	if files, _ := os.ReadDir(dir); len(files) > 0 {
		t.Error("a crash would leave", files[0].Name())
	}
	gone := errors.New("the consumer is gone")
	reader.CloseWithError(gone)
	if err := w.Close(); !errors.Is(err, gone) {
		t.Error("Close returned", err)
	}
}
