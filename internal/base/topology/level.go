package topology

// A Level says what all of a group's nodes and sentinels understand. No process sends
// another anything of a higher level than their group's. It rises by itself once every
// member supports more, and never falls.
type Level int

const (
	// LevelLosses adds recorded losses, eras, the history and changes to single users.
	// A group without it is at level 0.
	LevelLosses Level = 1
	// LevelContacts adds a node's BusPort and Contact, and users that are limited to some databases.
	LevelContacts Level = 2

	// LevelSessions adds the sessions of proxies, and their receipts. It came with the same release.
	LevelSessions = LevelContacts
	// LevelConversion lets a single shard become a cluster. It came with the same release too.
	LevelConversion = LevelContacts
	// LevelBookmarks adds the bookmarks of imports and standbys. It came with the same release too.
	LevelBookmarks = LevelContacts
	// SupportedLevel is the highest that this release understands.
	SupportedLevel = LevelContacts
)
