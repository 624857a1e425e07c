package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const noModules = "Holdfast loads no modules. Bloom filters (BF.*) are built in, and JSON, search and time series are missing"

var errSentinelLine = errors.New("sentinel: this is a data node. To run a sentinel, start holdfast-sentinel, or holdfast sentinel, with these arguments")

// modulePrefixes start the settings of the modules that come with Redis. Valkey's have a dot in their names.
var modulePrefixes = []string{"bf-", "cf-", "search-", "ts-"}

// lacking returns why a directive that Redis or Valkey takes cannot work here, or nil for any other name.
func lacking(name string) error {
	var reason string
	switch name = strings.ToLower(name); {
	case name == "loadmodule":
		reason = noModules + ". Remove it, unless you need those"
	case strings.Contains(name, ".") || slices.ContainsFunc(modulePrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }):
		reason = "remove this setting of a module. " + noModules
	case name == "notification-script" || name == "client-reconfig-script":
		reason = "a sentinel runs no scripts. Remove it, and subscribe to the sentinel's events, such as +switch-master"
	case name == "test-memory":
		reason = "Holdfast has no test of the machine's memory. Use memtester"
	case name == "check-system":
		reason = "Holdfast has no check of the system. It never forks, so it needs no overcommit, and huge pages do it no harm"
	case name == "include":
		reason = "it takes one path"
	default:
		return nil
	}
	return fmt.Errorf("%.64s: %s", name, reason)
}
