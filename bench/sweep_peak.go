package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"regexp"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

var scatteredNumbers = fill{keyCount, func(i int) []any { return []any{"RPUSH", "list", i * 7919 % keyCount} }}

// sortPeaks are the commands whose peak of memory is measured.
var sortPeaks = []struct {
	request, data string
	fill          fill
}{
	{"SORT list", "a list of 1M numbers", scatteredNumbers},
	{"SORT list STORE result", "a list of 1M numbers", scatteredNumbers},
	{"SORT set ALPHA LIMIT 0 10", "a set of 1M texts", largeSet},
	{"SORT list BY weight:* ALPHA LIMIT 0 10", "a list of 1M texts", largeList},
}

// measureSortPeaks returns a table of the rows that match, or nothing.
func (p plan) measureSortPeaks(ctx context.Context, names *regexp.Regexp) (table string, err error) {
	for _, sort := range sortPeaks {
		r := row{name: fmt.Sprintf("Peak: `%s` on %s", sort.request, sort.data), target: peakTarget, fill: sort.fill}
		if !names.MatchString(r.name) {
			continue
		}
		cells, err := runRow(ctx, p, r, peak(func(conn net.Conn) error {
			if _, err := io.WriteString(conn, sort.request+"\r\n"); err != nil {
				return err
			}
			reply, err := resp.ReadValue(bufio.NewReader(conn), 1<<30)
			if reply.Type == '-' {
				return fmt.Errorf("the reply is %q", reply.Text)
			}
			return err
		}))
		if err != nil {
			return "", fmt.Errorf("%s: %w", r.name, err)
		}
		if table == "" {
			table = "\n" + peakHeading
		}
		table += fmt.Sprintf("| %s | %s |\n", r.name, cells)
	}
	return table, nil
}
