package control

import (
	"bytes"
	"encoding/binary"
	"testing"
)

func FuzzReadFrame(f *testing.F) {
	var valid bytes.Buffer
	_ = writeFrame(&valid, hello{Format: format, Stream: StreamRaft, Proof: []byte{1}})
	f.Add(append(valid.Bytes(), "and more"...))
	f.Add([]byte("\xff\xff\xff\xff{}"))
	f.Add([]byte("\x00\x00\x00\x09{}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		source := bytes.NewReader(data)
		if readFrame(source, maxHandshakeBytes, &hello{}) != nil {
			return
		}
		if read, size := len(data)-source.Len(), binary.BigEndian.Uint32(data); read != 4+int(size) || size > maxHandshakeBytes {
			t.Errorf("read %d bytes for a frame of %d", read, size)
		}
	})
}
