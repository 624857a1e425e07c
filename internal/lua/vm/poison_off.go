//go:build !poison

package vm

const poisoning = false
