package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPublishReplacesOneRowAndDrawsEveryRowWithATarget(t *testing.T) {
	page := filepath.Join(t.TempDir(), "page.md")
	const before = "| GET | ≥ 1.25 | **1.30** (1.20 to 1.40) | 1 / 2 |\n| GET <b> | ≥ 1.0 | old |\n| PFADD |  | **1.00** (1.00 to 1.00) |\n"
	if err := os.WriteFile(page, []byte(before), 0o600); err != nil {
		t.Fatal(err)
	}
	const line = "| GET <b> | ≥ 1.0 | **0.90** (0.80 to 1.10) |"
	if err := publish(page, "GET <b>", line); err != nil {
		t.Fatal(err)
	}
	after, _ := os.ReadFile(page)
	if want := strings.Replace(before, "| GET <b> | ≥ 1.0 | old |", line, 1); string(after) != want {
		t.Errorf("the page is\n%s", after)
	}
	bars := parseBars(strings.Split(string(after), "\n"))
	if len(bars) != 2 || !bars[0].met() || bars[1].met() {
		t.Errorf("the bars are %+v", bars)
	}
	if chart, _ := os.ReadFile(strings.TrimSuffix(page, ".md") + ".svg"); !strings.Contains(string(chart), "GET &lt;b&gt;") {
		t.Errorf("the chart is\n%s", chart)
	}
	if publish(page, "SET", "| SET | |") == nil {
		t.Error("a row that the page lacks was accepted")
	}
}
