package config

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestSaveLinesAddUpUntilOneIsEmpty(t *testing.T) {
	path := writeFile(t, "save 1 1\nsave \"\"\nsave 900 1\nSAVE 300 10\n")
	want := []SavePoint{{900 * time.Second, 1}, {300 * time.Second, 10}, {time.Minute, 5}}
	if got := mustLoad[Node](t, path, "--save", "60", "5").Get().Save; !slices.Equal(got, want) {
		t.Fatal(got)
	}
	if got := mustLoad[Node](t, path, "--save", "").Get().Save; got != nil {
		t.Fatal(got)
	}
}

func TestTheFileThatRedisShipsLoads(t *testing.T) {
	program, err := exec.LookPath("redis-sentinel")
	path := filepath.Join(filepath.Dir(program), "..", "etc", "redis.conf")
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		t.Skip("no Redis with an etc/redis.conf is on PATH:", err)
	}
	if settings := mustLoad[Node](t, path).Get(); settings.Port != 6379 || !slices.Contains(settings.Ignored(), "set-proc-title") {
		t.Fatalf("port %d, ignored %q", settings.Port, settings.Ignored())
	}
}
