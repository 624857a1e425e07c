package session

import (
	"strings"
	"testing"
)

func TestStemsCoverAFamilyOfKeysAndNotTheirWholeNamespace(t *testing.T) {
	for _, c := range []struct{ met, covered, spared string }{
		{"shop:production:task-meta-7f3c-9a", "shop:production:task-meta-01be-44", "shop:production:user:17"},
		{"shop:production:task-meta-monday shop:production:task-meta-today", "shop:production:task-meta-yesterday", "shop:production:user:17"},
		{"celery-task-meta-1 celery-taskset-meta-1", "celery-task-meta-2 celery-taskset-meta-2", "celery"},
		{"news", "news", "newsletter new"},
		{"7f3c9a01-be44-4c1d-8e2a-5b6f70d1c3e9", "7f3c9a01-be44-4c1d-8e2a-5b6f70d1c3e9", "01be447f-3c9a-4c1d-8e2a-5b6f70d1c3e9"},
		{"a b c d e f g h i", "b i", "a"},
	} {
		var known stems
		for key := range strings.FieldsSeq(c.met) {
			known = known.with([]byte(key))
		}
		for keys, want := range map[string]bool{c.covered: true, c.spared: false} {
			for key := range strings.FieldsSeq(keys) {
				if known.cover([]byte(key)) != want {
					t.Errorf("after %q the stems are %q, and that they cover %q should be %t", c.met, known, key, want)
				}
			}
		}
	}
}
