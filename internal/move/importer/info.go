package importer

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
)

// An info has the fields of a reply to INFO. That of a module is "module NAME".
type info map[string]string

func parseInfo(text string) info {
	fields := info{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		if name == "module" {
			name += " " + partOf(value, "name")
		}
		fields[name] = value
	}
	return fields
}

// partOf reads a value such as "keys=3,expires=1".
func partOf(value, name string) string {
	for part := range strings.SplitSeq(value, ",") {
		if text, found := strings.CutPrefix(part, name+"="); found {
			return text
		}
	}
	return ""
}

func (s *session) info(sections ...string) (info, error) {
	reply, err := s.call(append([]string{"INFO"}, sections...)...)
	return parseInfo(reply.Text), err
}

func (l Login) info(ctx context.Context, addr string) (info, error) {
	reply, err := l.ask(ctx, addr, "INFO")
	return parseInfo(reply.Text), err
}

// number takes a field that is missing as zero.
func (i info) number(name string) int64 {
	n, _ := strconv.ParseInt(i[name], 10, 64)
	return n
}

// databases returns those that have keys, in order.
func (i info) databases() (all []int) {
	for name := range i {
		if digits, found := strings.CutPrefix(name, "db"); found {
			if db, err := strconv.ParseUint(digits, 10, 31); err == nil {
				all = append(all, int(db))
			}
		}
	}
	slices.Sort(all)
	return all
}

func (i info) keys() (total int64) {
	for _, db := range i.databases() {
		keys, _ := strconv.ParseInt(partOf(i[fmt.Sprint("db", db)], "keys"), 10, 64)
		total += keys
	}
	return total
}

// replicas returns the addresses of those that listen, which an import does not.
func (i info) replicas() (addrs []string) {
	for n := 0; i[fmt.Sprint("slave", n)] != ""; n++ {
		line := i[fmt.Sprint("slave", n)]
		if port := partOf(line, "port"); port != "" && port != "0" {
			addrs = append(addrs, net.JoinHostPort(partOf(line, "ip"), port))
		}
	}
	return addrs
}

// hasModules passes over the two that are built into Valkey and Redis.
func (i info) hasModules() bool {
	for name := range i {
		if strings.HasPrefix(name, "module ") && name != "module lua" && name != "module vectorset" {
			return true
		}
	}
	return false
}

// major returns the first number of the version of Redis that the server is, or stands for.
func (i info) major() int {
	digits, _, _ := strings.Cut(i["redis_version"], ".")
	n, _ := strconv.Atoi(digits)
	return n
}
