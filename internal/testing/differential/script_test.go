package differential

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

const passOn = "return redis.pcall(unpack(ARGV))"

// A script gets its replies in a form of their own, so each command must give the same there as to a client.
func TestRandomCommandsGiveAScriptWhatTheyGiveAClient(t *testing.T) {
	node := nodetest.Start(t)
	r, g := &rig{t: t, node: node}, readGrammar(t, valkey)
	direct, scripted, compared := node.Dial(), nodetest.Start(t).Dial(), 0
	for seed := *firstSeed; seed < *firstSeed+(*episodes+4)/5; seed++ {
		// Only RESP2 comes back from Lua as it went in.
		plain, wrapped := setUp(seed&^1), setUp(seed&^1)
		for _, s := range (&generator{grammar: g, Rand: rand.New(rand.NewPCG(seed, 2)), judge: bothPeers}).episode(stepsPerEpisode) {
			command := s.commands[0]
			if spec := r.specOf(command); len(s.commands) == 1 && spec != nil && spec.Accepts(len(command)) && isSameInScripts(spec) {
				plain, wrapped = append(plain, command), append(wrapped, slices.Concat([]string{"EVAL", passOn, "0"}, command))
			}
		}
		want, got := r.replies(direct, plain), r.replies(scripted, wrapped)
		for i := len(setUp(seed)); i < len(plain); i++ {
			spec := r.specOf(plain[i])
			ours, theirs := asLuaHasIt(canonical(spec, plain[i], got[i])), asLuaHasIt(canonical(spec, plain[i], want[i]))
			if compared++; ours != theirs {
				t.Fatalf("seed %d: %.200q gives a script %.300s, and a client %.300s", seed, plain[i], ours, theirs)
			}
		}
	}
	if compared == 0 {
		t.Error("no reply was compared")
	}
}

func isSameInScripts(spec *dispatch.Spec) bool {
	return spec.Run != nil && !spec.Flags.Has(dispatch.NoScript|dispatch.Scripting|dispatch.Immediate|dispatch.Blocking) && spec.Name != "select"
}

var longInteger = regexp.MustCompile(`:-?\d{16,}`)

// asLuaHasIt leaves out what Lua does not keep: the kind of a null, and integers beyond a float.
func asLuaHasIt(reply string) string {
	return longInteger.ReplaceAllString(strings.ReplaceAll(reply, "*nil", "nil"), ":long")
}
