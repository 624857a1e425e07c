package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
)

// publish replaces a row of the manual's page, and draws the chart beside it from that page.
func publish(page, name, line string) error {
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	lines := strings.Split(string(text), "\n")
	at := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "| "+name+" |") })
	if at < 0 {
		return fmt.Errorf("%s has no row %q; add it to a table there", page, name)
	}
	lines[at] = line
	if err := renameio.WriteFile(page, []byte(strings.Join(lines, "\n")), 0o644); err != nil {
		return err
	}
	return renameio.WriteFile(strings.TrimSuffix(page, ".md")+".svg", drawChart(lines), 0o644)
}
