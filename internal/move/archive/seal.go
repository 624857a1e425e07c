package archive

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/klauspost/compress/zstd"
)

// A seal is sealMark, the length of the body in 8 bytes, a SHA-256, and the body: zstd, and then
// AES-256-GCM if the archive has a key. The SHA-256 and the encryption also cover the archive's id
// and a name, so that nothing passes for another object.
const (
	sealMark      = "HFA1"
	sealHeadBytes = len(sealMark) + 8 + sha256.Size

	// MinKeyBytes keeps out keys that could be guessed.
	MinKeyBytes = 16
	keyRounds   = 600_000
	// maxOpenBytes is above the largest transaction that a node logs.
	maxOpenBytes = 64 << 30
)

var (
	errCutShort     = errors.New("is cut short")
	errNotSealed    = errors.New("is not an object of an archive")
	errChecksum     = errors.New("fails its checksum: it is damaged, or was stored under another name or in another archive")
	errNotAuthentic = errors.New("was not encrypted with this key, or has been changed")
)

// A sealer is safe for concurrent use.
type sealer struct {
	archiveID string
	// cipher is nil without a key.
	cipher  cipher.AEAD
	encoder *zstd.Encoder
	decoder *zstd.Decoder
}

func newSealer(archiveID, key string, salt []byte) (s *sealer, err error) {
	s = &sealer{archiveID: archiveID}
	if key != "" {
		derived, err := pbkdf2.Key(sha256.New, key, salt, keyRounds, 32)
		if err != nil {
			return nil, err
		}
		block, _ := aes.NewCipher(derived) // The length is right.
		if s.cipher, err = cipher.NewGCMWithRandomNonce(block); err != nil {
			return nil, err
		}
	}
	s.encoder, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<20))
	if err == nil {
		s.decoder, err = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxOpenBytes))
	}
	return s, err
}

func (s *sealer) binding(name string) []byte { return []byte(s.archiveID + " " + name + "\n") }

func (s *sealer) sum(name string, body []byte) []byte {
	sum := sha256.New()
	sum.Write(s.binding(name))
	sum.Write(body)
	return sum.Sum(nil)
}

// seal appends the seal of some content.
func (s *sealer) seal(to []byte, name string, content []byte) []byte {
	start := len(to)
	to = append(append(to, sealMark...), make([]byte, sealHeadBytes-len(sealMark))...)
	if s.cipher == nil {
		to = s.encoder.EncodeAll(content, to)
	} else {
		to = s.cipher.Seal(to, nil, s.encoder.EncodeAll(content, nil), s.binding(name))
	}
	head, body := to[start+len(sealMark):], to[start+sealHeadBytes:]
	binary.LittleEndian.PutUint64(head, uint64(len(body)))
	copy(head[8:], s.sum(name, body))
	return to
}

// sealLength returns that of the seal with which some bytes begin.
func sealLength(sealed []byte) (int64, error) {
	switch {
	case len(sealed) < sealHeadBytes:
		return 0, errCutShort
	case !bytes.HasPrefix(sealed, []byte(sealMark)):
		return 0, errNotSealed
	}
	return int64(sealHeadBytes) + int64(min(binary.LittleEndian.Uint64(sealed[len(sealMark):]), maxOpenBytes)), nil
}

// check returns the compressed content of exactly one seal.
func (s *sealer) check(name string, sealed []byte) (body []byte, err error) {
	switch length, err := sealLength(sealed); {
	case err != nil:
		return nil, err
	case length > int64(len(sealed)):
		return nil, errCutShort
	case length < int64(len(sealed)) || !bytes.Equal(s.sum(name, sealed[sealHeadBytes:]), sealed[sealHeadBytes-sha256.Size:sealHeadBytes]):
		return nil, errChecksum
	}
	if body = sealed[sealHeadBytes:]; s.cipher != nil {
		if body, err = s.cipher.Open(nil, nil, body, s.binding(name)); err != nil {
			return nil, errNotAuthentic
		}
	}
	return body, nil
}

// open appends the content of exactly one seal.
func (s *sealer) open(name string, sealed, to []byte) ([]byte, error) {
	body, err := s.check(name, sealed)
	if err != nil {
		return nil, err
	}
	if to, err = s.decoder.DecodeAll(body, to); err != nil {
		return nil, fmt.Errorf("does not decompress: %w", err)
	}
	return to, nil
}
