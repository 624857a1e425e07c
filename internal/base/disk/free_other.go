//go:build !linux

package disk

import (
	"errors"
	"os"
)

// FreeRange works only on Linux.
func FreeRange(*os.File, int64, int64) error { return errors.ErrUnsupported }
