package config_test

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/quoted"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// peerSettings returns names and values. CONFIG GET shows a hidden setting only to whoever
// names it, so it is also asked for each word of the program that could be a name.
func peerSettings(t *testing.T, program string, peer *nodetest.Conn) (pairs []config.Pair) {
	path, _ := exec.LookPath(program)
	code, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	request, name := []string{"CONFIG", "GET", "*"}, regexp.MustCompile(`^[a-z]+(-[a-z0-9]+)+$`)
	for word := range strings.SplitSeq(string(code), "\x00") {
		if len(word) > 4 && len(word) < 64 && name.MatchString(word) {
			request = append(request, word)
		}
	}
	peer.SendWords(request)
	reply, err := peer.ReadValue()
	if err != nil || len(reply.Elements) < 400 {
		t.Fatalf("got %v, %v", reply, err)
	}
	for pair := range slices.Chunk(reply.Elements, 2) {
		pairs = append(pairs, config.Pair{Name: pair[0].Text, Value: pair[1].Text})
	}
	return pairs
}

func TestEverySettingOfThePeersIsKnown(t *testing.T) {
	// These choices are refused with a reason of their own.
	refused := []string{"shutdown-on-sigint safe", "shutdown-on-sigterm safe"}
	for _, program := range []string{nodetest.Valkey, nodetest.Redis} {
		t.Run(program, func(t *testing.T) {
			peer := nodetest.Dial(t, nodetest.StartPeer(t, program))
			for _, pair := range peerSettings(t, program, peer) {
				lines := []string{quoted.Join(pair.Name, pair.Value)}
				if _, choices, ok := strings.Cut(refusalOfNonsense(peer, pair), "must be one of the following: "); ok {
					for choice := range strings.SplitSeq(choices, ", ") {
						lines = append(lines, pair.Name+" "+choice)
					}
				}
				for _, line := range lines {
					if _, err := config.Parse[config.Node]([]string{line}); err != nil && !slices.Contains(refused, line) {
						t.Error(err)
					}
				}
				if _, err := config.Parse[config.Sentinel](lines[:1]); err != nil {
					t.Error("on a sentinel:", err)
				}
			}
		})
	}
}

// refusalOfNonsense gets a peer to list the choices of a setting whose value is a keyword.
func refusalOfNonsense(peer *nodetest.Conn, pair config.Pair) string {
	if !regexp.MustCompile(`^[a-z][a-z0-9-]*$`).MatchString(pair.Value) {
		return ""
	}
	return peer.Do("CONFIG SET " + pair.Name + " nonsense")
}
