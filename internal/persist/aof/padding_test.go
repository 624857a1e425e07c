package aof

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/disk"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// A memoryFile knows its content as it is, and as it was last synced.
type memoryFile struct {
	disk.File
	data, synced []byte
	// beforeSync sees the file at the worst moments for a power cut.
	beforeSync func()
}

func (f *memoryFile) WriteAt(p []byte, at int64) (int, error) {
	f.data = slices.Concat(f.data[:at], p, f.data[min(int(at)+len(p), len(f.data)):])
	return len(p), nil
}

func (f *memoryFile) Truncate(size int64) error {
	f.data = f.data[:size]
	return nil
}

func (f *memoryFile) Sync() error {
	if f.beforeSync != nil {
		f.beforeSync()
	}
	f.synced = f.data
	return nil
}

// wreck returns the file with any of its overwritten sectors stale, and any start of what was appended.
func (f *memoryFile) wreck(random *rand.Rand) string {
	content := bytes.Clone(f.data)
	if grown := len(f.data) - len(f.synced); grown > 0 {
		content = content[:len(f.synced)+random.IntN(grown+1)]
		clear(content[len(content)-random.IntN(len(content)-len(f.synced)+1):])
	}
	for at, odds := 0, 2+random.IntN(8); at < min(len(content), len(f.synced)); at += sectorBytes {
		if random.IntN(odds) == 0 {
			copy(content[at:], f.synced[at:min(at+sectorBytes, len(f.synced))])
		}
	}
	return string(content)
}

// A paddedSample is an increment that is written as the scribe writes it.
type paddedSample struct {
	increment
	disk memoryFile
	// ends has the file's size after each frame.
	ends []int64
}

func newPaddedSample() *paddedSample {
	s := &paddedSample{increment: increment{note: note{Point: log.Point{ID: strings.Repeat("a", 40)}, run: "r", claim: all}, stamp: sampleStamp}}
	s.file = &s.disk
	s.begin(0)
	s.set("first")
	s.sync()
	return s
}

func (s *paddedSample) set(values ...string) {
	for _, value := range values {
		s.add(commandOf("SET", "k", value))
	}
	_, _ = s.write()
	s.ends = append(s.ends, s.size)
}

func (s *paddedSample) sync() {
	_ = s.file.Sync()
	s.noteSync(s.size)
	if step := s.paddingDue(); step > 0 {
		s.pad(step)
	}
}

func TestAnyPowerCutLeavesAllSyncedFramesAndOnlyWholeLaterOnes(t *testing.T) {
	framed, _ := framedSample()
	holes := 0
	for seed := range uint64(5) {
		random, s := rand.New(rand.NewPCG(seed, 1)), newPaddedSample()
		s.disk.beforeSync = func() {
			text := s.disk.wreck(random)
			l, err := loadText(text)
			if damage, ok := errors.AsType[*Damage](err); ok && damage.Torn {
				if errors.Is(err, errHole) {
					holes++
				}
				l, err = loadText(text[:damage.Good])
			}
			// Each frame has one command.
			if frames := int(l.commands); err != nil || frames > len(s.ends) || s.ends[frames-1] < s.synced {
				t.Fatalf("seed %d: %d of %d frames were read, with %d bytes synced: %v", seed, frames, len(s.ends), s.synced, err)
			}
		}
		for range 60 {
			// Values may look like frames and like padding.
			filler := []string{"v", "\x00", string(paddingSector), framed + string(s.disk.data[:300])}[random.IntN(4)]
			size := random.IntN([]int{100, 2000, 2000, 40_000}[random.IntN(4)])
			if s.set(strings.Repeat(filler, size/len(filler)+1)[:size]); random.IntN(4) > 0 {
				s.sync()
			}
		}
	}
	if holes == 0 {
		t.Error("no power cut left a hole")
	}
}

func TestPaddingIsNoDamageWhereverItBegins(t *testing.T) {
	s := newPaddedSample()
	for size := range sectorBytes / 4 {
		s.set(strings.Repeat("v", size%7))
		s.sync()
		if l, err := loadText(string(s.disk.data)); err != nil || l.size != s.size || l.frames.sum != s.sum || s.padded == 0 {
			t.Fatalf("after %d bytes, %d were read: %v", s.size, l.size, err)
		}
	}
}

//test:sequential
func TestASyncedSectorThatIsStaleOrChangedIsNotTakenForTorn(t *testing.T) {
	s := newPaddedSample()
	for range 3 {
		s.set(strings.Repeat("v", 700), "w")
		s.sync()
	}
	lastFrame := int(s.ends[len(s.ends)-2])
	var edits [][]byte
	for at := sectorBytes; at+sectorBytes <= lastFrame; at += sectorBytes {
		edits = append(edits, slices.Concat(s.disk.data[:at], paddingSector, s.disk.data[at+sectorBytes:]))
	}
	for at := lastFrame - 40; at < int(s.size); at++ {
		edited := bytes.Clone(s.disk.data)
		edited[at] ^= 4
		edits = append(edits, edited)
	}
	for i, edited := range edits {
		_, err := loadText(string(edited))
		if damage, ok := errors.AsType[*Damage](err); !ok || damage.Torn {
			t.Errorf("edit %d: %v", i, err)
		}
	}
}

func TestAValueCannotMakeAPowerCutLookLikeALostWrite(t *testing.T) {
	s := newPaddedSample()
	before := s.disk.data
	// Whatever comes before the value, one of these lines names its own place.
	value := bytes.Repeat([]byte("v"), 1000)
	for guess := range int64(200) {
		value = appendSynced(value, s.size+int64(len(value))+guess-int64(len(blankHeader)), Stamp{Line: "00000000"})
	}
	s.set(string(value))
	_, err := loadText(string(slices.Concat(s.disk.data[:sectorBytes], before[sectorBytes:2*sectorBytes], s.disk.data[2*sectorBytes:])))
	if damage, ok := errors.AsType[*Damage](err); !ok || !damage.Torn {
		t.Error(err)
	}
}
