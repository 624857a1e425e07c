package acl

import (
	"slices"
	"strings"
)

// Rules may name what Redis 8 or Valkey has and Holdfast lacks, so that their ACL files load.
// Such a rule is kept, and allows or denies nothing.
var (
	absentNames = strings.Fields(`
		@array @cms @cuckoo @json @search @tdigest @timeseries @topk
		arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems
		arlen armget armset arnext arop arring arscan arseek arset
		vadd vcard vdim vemb vgetattr vinfo vismember vlinks vrandmember vrange vrem vsetattr vsim
		cluster|cancelslotmigrations cluster|getslotmigrations cluster|migrateslots cluster|migration
		module|load module|loadex module|unload`)
	// absentModules holds what comes before the dot in the commands of the modules that Redis 8 ships with.
	absentModules = strings.Fields("cf cms ft _ft json tdigest topk ts")
)

func isAbsent(name string, catalog []Command) bool {
	module, command, _ := strings.Cut(name, ".")
	known := slices.Contains(absentNames, name) || slices.Contains(absentModules, module) && command != "" && !hasSpace(command)
	return known && indexOf(catalog, name) < 0 && CategoryNamed(strings.TrimPrefix(name, "@")) == 0
}
