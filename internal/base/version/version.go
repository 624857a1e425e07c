// Package version names this release, the release of Redis that it speaks as, and the system that it runs on.
package version

const (
	// Holdfast is the version of this release. The Makefile reads it from here.
	Holdfast = "0.2.0"
	// Redis is the version that clients are told, since they choose features by it.
	Redis = "7.4.0"
)
