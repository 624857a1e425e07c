//go:build poison

package vm

// poisoning has a small heap collected every few allocations, and wipes freed strings, so that a test sees a value that lacks a root.
const poisoning = true
