package aof

import (
	"bytes"
	"cmp"
	"sync"
	"time"
)

// This is how an increment keeps padding ahead of its frames. padding.go has the reason and the rules.
const (
	// Padding is added for so many syncs at a time, within the bounds below.
	syncsPerStep = 16
	minStepBytes = 64 << 10
	maxStepBytes = 2 << 20
	// paddingRetryPause keeps a disk that is nearly full from being asked at each sync.
	paddingRetryPause = time.Second
)

var paddingPiece = sync.OnceValue(func() []byte { return bytes.Repeat(paddingSector, minStepBytes/sectorBytes) })

// noteSync takes note that the file is on disk up to a size.
func (inc *increment) noteSync(size int64) {
	if size > inc.synced {
		inc.typicalBytes += (size - inc.synced - inc.typicalBytes) / 8
		inc.synced = size
	}
}

// paddingDue returns how much padding to add now. It is none while syncs are so large that
// the disk's bandwidth counts for more than their number, since padding doubles what is written.
func (inc *increment) paddingDue() int64 {
	step := max(syncsPerStep*inc.typicalBytes, minStepBytes)
	if step > maxStepBytes || inc.padded-inc.size > step/4 || inc.synced < inc.size || time.Now().Before(inc.padAgainAt) {
		return 0
	}
	return step
}

// pad adds padding. Without room on the disk, the increment goes on without it.
func (inc *increment) pad(step int64) {
	piece := paddingPiece()
	end := max(inc.padded, inc.size)
	for goal := end + step; end < goal; {
		written, err := inc.file.WriteAt(piece[end%sectorBytes:], end)
		if err != nil {
			inc.padded, inc.padAgainAt = goal, time.Now().Add(paddingRetryPause)
			inc.cutPadding()
			return
		}
		end += int64(written)
	}
	inc.padded, inc.broken = end, inc.file.Sync()
}

// cutPadding leaves a file that ends with its frames.
func (inc *increment) cutPadding() {
	if inc.padded == 0 || inc.broken != nil {
		return
	}
	if inc.synced < inc.size {
		inc.broken = inc.file.Sync()
	}
	if inc.broken == nil {
		inc.padded, inc.broken = 0, cmp.Or(inc.file.Truncate(inc.size), inc.file.Sync())
	}
}
