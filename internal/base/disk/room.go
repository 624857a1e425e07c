package disk

import "golang.org/x/sys/unix"

// minFreeBytes is what files that a node can do without leave free.
const minFreeBytes = 1 << 30

// SpareRoom returns how many bytes in a directory may go to files that a node can do without, and which
// have taken so many already. They leave as much of the disk free as they take, and at least 1 GB, because
// the data files need it more.
func SpareRoom(dir string, taken int64) int64 {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil {
		return 0
	}
	room := int64(min(disk.Bavail*uint64(disk.Bsize), 1<<60)) + taken
	return max(min(room/2, room-minFreeBytes), 0)
}
