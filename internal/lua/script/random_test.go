package script_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

var programs = flag.Int("programs", 600, "how many random programs of each kind to compare with Valkey")

// A grammar gives the forms of each symbol, which is written <name>. Deep down only the first forms are taken.
type grammar map[string][]string

var symbol = regexp.MustCompile(`<[a-z]+>`)

func (g grammar) expand(random *rand.Rand, text string, depth int) string {
	return symbol.ReplaceAllStringFunc(text, func(name string) string {
		forms := g[name[1:len(name)-1]]
		if depth > 5 && symbol.MatchString(forms[0]) {
			forms = forms[:1]
		}
		return g.expand(random, forms[random.IntN(len(forms))], depth+1)
	})
}

var language = grammar{
	"program": {`local a,b,t,fs,out=1,nil,{1,2,x=3},{},{} local function id(...) return ... end local function put(...) out[#out+1]=show(...) end ` +
		`local function main(c,d,...) <block> <block> return <e> end put(pcall(main,2,false,5,6)) for _,f in ipairs(fs) do put(f()) end ` +
		`put(a,b,t.x,t[1],t[2],t[3],t[7]) return out`},
	"block": {"<s>", "<s> <s>", "<s> <s> <s>"},
	"s": {"put(<e>,<e>);", "<target> = <e>;", "<target>,<target> = <e>,<e>;", "<target>,<target> = <e>;", "<v> = <e>,<e>;", "local <v>;",
		"local <v> = <e>;", "local <v>,<v> = <e>;", "if <e> then <block> end", "if <e> then <block> elseif <e> then <s> else <s> end",
		"do <block> end", "for i=1,2 do <block> if <e> then break end end", "for _,<v> in ipairs({<n>,<n>}) do <block> end",
		"for <v> in next,{<n>} do <block> break end", "while <e> do <block> do local c=<e> fs[#fs+1]=function() return c end break end end",
		"do local n=0 repeat <block> n=n+1 until n>1 or <e> end", "fs[#fs+1]=function() return <v> end;",
		"put(pcall(function(...) <block> return <e> end,<e>));", "if <e> then return <e>,<e> end"},
	"target": {"<v>", "<v>", "t.x", "t[<k>]"},
	"v":      {"a", "b", "c", "d"},
	"k":      {"1", "2", "3", "7"},
	"leaf":   {"<v>", "<v>", "<v>", "nil", "true", "false", "1", "2.5", "'3'", "'s'", "t.x", "t[<k>]", "...", "(...)"},
	"n":      {"<k>", "(tonumber(<v> or 1) or 4)", "<n> + <n>", "(<n> * <n>)", "(<n> % 3)", "#ARGV", "(<e> and <n> or <n>)"},
	"e": {"<leaf>", "<leaf>", "<e> and <e>", "<e> or <e>", "(<e> and <e>)", "(<e> or <e>)", "not <e>", "(<e>) == (<e>)", "<v> ~= <leaf>",
		"(<n> < <n>)", "(<n> >= <n>)", "<n>", "(<n> .. <n> .. 'x')", "id(<e>,<e>)", "(id(<e>))", "id()", "({<e>,<e>,y=<e>})[<k>]",
		"select('#',<e>,<e>)", "('abc'):sub(<n>)", "(<v> + <leaf>)"},
}

var libraries = grammar{
	"program": {
		"return {try(string.find,'<text>','<pattern>',<from>),try(string.match,'<text>','<pattern>')}",
		"return try(string.gsub,'<text>','<pattern>','<replacement>')",
		"return try(function() local r='' for a,b in ('<text>'):gmatch('<pattern>') do r=r..show(a,b)..',' end return r end)",
		"return try(string.format,'%<flag><flag><width><precision><verb>',<number>)",
		"return try(function() return cjson.encode({cjson.decode([=[<json>]=])}) end)",
		"return show(tonumber('<digits><digits><digits>'),<number> .. '',cmsgpack.pack(<number>),bit.tobit(<number>))",
		"return try(function() local f='<field><field><field>' local s=struct.pack(f,<from>,<number>,7) return s,struct.unpack(f,s) end)",
	},
	"text":    {"<letter>", "<letter><text>", "<letter><letter><text>"},
	"letter":  {"a", "a", "b", "B", "1", " ", "(", ")", "-", "]", "."},
	"pattern": {"<item>", "<item><pattern>", "(<pattern>)", "(<pattern>)<pattern>", "^<pattern>", "<pattern>$"},
	"item":    {"<class>", "<class>", "<class>*", "<class>+", "<class>-", "<class>?", "()", "%1", "%b()", "%f[%w]"},
	"class": {"<letter>", ".", ".", "%a", "%d", "%W", "%s", "%p", "%u", "%x", "%.", "[<letter><letter><letter>]", "[^<letter>%d]",
		"[a-b]", "%", "["},
	"replacement": {"", "x", "%0", "%1", "%2%1", "%%", "%"},
	"from":        {"1", "2", "-2", "0", "50"},
	"flag":        {"", "", "", "-", "+", " ", "0", "#"},
	"width":       {"", "3", "12"},
	"precision":   {"", "", ".", ".0", ".2", ".15"},
	"verb":        {"d", "i", "u", "x", "X", "o", "e", "E", "f", "g", "G", "s", "c", "q"},
	"number":      {"0", "1", "(-1)", "0.5", "65", "(-123.456)", "1e5", "1e15", "(2^31)", "(2^53)", "1e-7", "999999.5", "(1/3)", "(1/0)"},
	"digits":      {"", "0", "1", "0x", "e", "E5", ".", "-", "+", " ", "f", "p1", "inf"},
	"json":        {"<token>", "[<json>,<json>]", `{"k":<json>}`, "<json><token>", " <json>"},
	"token": {"1", "-0.5", "1e3", "1e", "007", "true", "null", `"a"`, `"\u0041\t"`, `"\u12"`, `"`, "[]", "{}", ",", ":", "]", "nan",
		"+", "-", "x", "0x1"},
	"field": {"b", "B", "h", "I", "i3", "l", "d", "f", "x", ">", "<", "!4", "c1", "s"},
}

func TestRandomProgramsGiveWhatValkeyGives(t *testing.T) {
	theirs, ours := nodetest.Dial(t, nodetest.StartPeer(t, nodetest.Valkey)), nodetest.Start(t).Dial()
	for name, g := range map[string]grammar{"language": language, "libraries": libraries} {
		t.Run(name, func(t *testing.T) {
			failures, ran := 0, 0
			for seed := 0; seed < *programs && failures < 5; seed++ {
				program := g.expand(rand.New(rand.NewPCG(uint64(seed), 0)), "<program>", 0)
				got, want := eval(ours, program), eval(theirs, program)
				if want[0] != '-' {
					ran++
				}
				if got != want {
					failures++
					t.Error(fmt.Sprint("seed ", seed, ": ", program, "\n got ", got, "\nwant ", want))
				}
			}
			if failures == 0 && ran < *programs*9/10 {
				t.Errorf("only %d programs ran to their end", ran)
			}
		})
	}
}
