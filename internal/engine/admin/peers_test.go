package admin_test

import (
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/syntax"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// field returns a value of a map in RESP2.
func field(pairs resp.Value, name string) resp.Value {
	for pair := range slices.Chunk(pairs.Elements, 2) {
		if pair[0].Text == name {
			return pair[1]
		}
	}
	return resp.Value{}
}

// A catalogue has the arguments, at any depth, that COMMAND DOCS gives for each command and subcommand.
type catalogue map[string][]resp.Value

func catalogueOf(t *testing.T, addresses ...string) catalogue {
	c := catalogue{}
	for _, address := range addresses {
		conn := nodetest.Dial(t, address)
		conn.Send("COMMAND DOCS")
		docs, err := conn.ReadValue()
		if err != nil {
			t.Fatal(err)
		}
		for pending := docs.Elements; len(pending) > 0; pending = pending[2:] {
			name, arguments := spoken(pending[0].Text), slices.Clone(field(pending[1], "arguments").Elements)
			for i := 0; i < len(arguments); i++ {
				arguments = append(arguments, field(arguments[i], "arguments").Elements...)
			}
			c[name] = append(c[name], arguments...)
			pending = append(pending, field(pending[1], "subcommands").Elements...)
		}
	}
	return c
}

func peersCatalogue(t *testing.T) catalogue {
	return catalogueOf(t, nodetest.StartPeer(t, nodetest.Valkey), nodetest.StartPeer(t, nodetest.Redis))
}

func (c catalogue) has(command string) bool { _, found := c[command]; return found }

// each returns the distinct values that a command's arguments have in a field.
func (c catalogue) each(command, name string) []string {
	values := map[string]bool{}
	for _, argument := range c[command] {
		values[strings.ToUpper(field(argument, name).Text)] = true
	}
	delete(values, "")
	return slices.Sorted(maps.Keys(values))
}

// listedUnder returns what stands in backquotes in the first column of a section of the manual.
func listedUnder(t *testing.T, heading string) (listed []string) {
	_, introduction := readManual(t)
	_, section, _ := strings.Cut(introduction, "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, cell := range regexp.MustCompile(`(?m)^\| [^|]*`).FindAllString(section, -1) {
		for _, quoted := range regexp.MustCompile("`[^`]*`").FindAllString(cell, -1) {
			listed = append(listed, strings.Trim(quoted, "`"))
		}
	}
	return listed
}

func TestTheManualListsExactlyThePeersCommandsThatAreMissing(t *testing.T) {
	address, listed := startWholeNode(t), listedUnder(t, "Missing commands")
	ours, peers, conn := catalogueOf(t, address), peersCatalogue(t), nodetest.Dial(t, address)
	for name := range peers {
		container, _, _ := strings.Cut(name, " ")
		if !ours.has(name) && !slices.Contains(listed, name) && !slices.Contains(listed, container) {
			t.Errorf("`%s` is neither there nor listed as missing", name)
		}
	}
	for _, name := range listed {
		if ours.has(name) || !peers.has(name) {
			t.Errorf("%s is listed as missing, but it is there, or neither peer has it", name)
		} else if strings.Contains(name, " ") {
			// Clients probe for a feature by these words.
			conn.Expect(name+" a b c", "-ERR unknown subcommand ...")
		} else {
			conn.Expect(name+" a b c", "-ERR unknown command ...")
		}
	}
}

func TestACLRulesMayNameAllThatThePeersHave(t *testing.T) {
	conn := nodetest.Dial(t, startWholeNode(t))
	for _, program := range []string{nodetest.Redis, nodetest.Valkey} {
		peer := nodetest.Dial(t, nodetest.StartPeer(t, program))
		for prefix, listing := range map[string]string{"@": "ACL CAT", "": "COMMAND LIST"} {
			peer.Send(listing)
			names, err := peer.ReadValue()
			if err != nil || len(names.Elements) == 0 {
				t.Fatal(listing, ": ", err)
			}
			for _, name := range names.Elements {
				conn.Expect("ACL SETUSER u reset +"+prefix+name.Text+" -"+prefix+name.Text, "+OK")
			}
		}
	}
	const rules = "-@all +@array +@json +ft.search -cluster|migration +module|load"
	conn.Expect("ACL SETUSER u reset "+rules, "+OK")
	conn.Expect("ACL GETUSER u", `..."`+rules+`"...`)
	for _, command := range []string{"GET k", "CLUSTER INFO", "MODULE LIST"} {
		conn.Expect("ACL DRYRUN u "+command, `"User u has no permissions to run ...`)
	}
	conn.Expect("ACL SETUSER u +@arrays", "-ERR ...Unknown command or category name in ACL")
}

func TestTheManualListsExactlyThePeersOptionsThatAreMissing(t *testing.T) {
	ours, peers := catalogueOf(t, startWholeNode(t)), peersCatalogue(t)
	calls, needed := listedUnder(t, "Missing options"), map[string]bool{}
	for name := range ours {
		for _, keyword := range peers.each(name, "token") {
			if slices.Contains(ours.each(name, "token"), keyword) {
				continue
			}
			at := slices.IndexFunc(calls, func(call string) bool {
				options, isThis := strings.CutPrefix(call, name+" ")
				return isThis && slices.Contains(strings.Fields(options), keyword)
			})
			if at < 0 {
				t.Errorf("the option %s of %s is neither in its Syntax nor listed as missing", keyword, name)
			} else {
				needed[calls[at]] = true
			}
		}
	}
	conn := nodetest.Dial(t, holdfasttest.Cluster(t, 1, 0).Addrs()[0])
	for _, call := range calls {
		if !needed[call] {
			t.Errorf("%s is listed as missing, but it is there, or neither peer has it", call)
		}
		if reply := conn.Do(call); !regexp.MustCompile(`^-ERR .*(not supported|has no |is only for )`).MatchString(reply) {
			t.Errorf("%s does not say that it is missing: %s", call, reply)
		}
	}
}

func TestArgumentsHaveTheTypesAndKeySpecsThatAPeerGivesThem(t *testing.T) {
	ours, peers := catalogueOf(t, startWholeNode(t)), peersCatalogue(t)
	for name, arguments := range ours {
		if len(peers[name]) == 0 {
			continue
		}
		if got, want := ours.each(name, "key_spec_index"), keysOf(peers[name]); !slices.Equal(got, want) {
			t.Errorf("%s has keys of the specs %v, and the peers of %v", name, got, want)
		}
		// A wrong "integer" would cost a hint in redis-cli, which checks what is typed.
		for _, argument := range arguments {
			kind := strings.ToUpper(field(argument, "type").Text)
			if (kind == "INTEGER" || kind == "DOUBLE" || kind == "UNIX-TIME") && !slices.Contains(peers.each(name, "type"), kind) {
				t.Errorf("%s has the %s %s, and the peers have none", name, kind, field(argument, "name").Text)
			}
		}
	}
}

// keysOf returns the key specs that arguments of the type "key" refer to.
func keysOf(arguments []resp.Value) []string {
	keys := slices.DeleteFunc(slices.Clone(arguments), func(a resp.Value) bool { return field(a, "type").Text != "key" })
	return catalogue{"": keys}.each("", "key_spec_index")
}

// fewestWords counts the words of the shortest call after the command's name.
func fewestWords(row ...syntax.Argument) (words int) {
	for _, a := range row {
		if a.Optional {
			continue
		}
		words += len(strings.Fields(a.Token+" "+a.Name)) + fewestWords(a.Block...)
		if a.Choices != nil {
			shortest := slices.MinFunc(a.Choices, func(x, y syntax.Argument) int { return fewestWords(x) - fewestWords(y) })
			words += max(fewestWords(shortest), 1) // A choice of options alone needs one of them.
		}
	}
	return words
}

func TestEverySyntaxCanBeReadAndFitsItsArity(t *testing.T) {
	for _, spec := range wholeTable(t).All() {
		arguments, err := syntax.Parse(spec.Syntax)
		words := len(strings.Fields(spoken(spec.FullName()))) + fewestWords(arguments...)
		if err != nil {
			t.Errorf("%s: %v", spec.FullName(), err)
		} else if spec.Run != nil && !spec.Accepts(words) {
			t.Errorf("%s %s can have %d words, which its arity of %d refuses", spoken(spec.FullName()), spec.Syntax, words, spec.Arity)
		}
	}
}

func TestThePeersCommandLinesGiveHelpAndHints(t *testing.T) {
	host, port, _ := strings.Cut(startWholeNode(t), ":")
	for _, program := range []string{"redis-cli", "valkey-cli"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("this test runs %s, which is not on PATH", program)
		}
		for _, c := range []struct {
			args []string
			want string
		}{
			{[]string{"help", "hset"}, "key field value [field value ...]"},
			{[]string{"help", "@generic"}, "source destination [DB db] [REPLACE]"},
			{[]string{"--test_hint", "SET k v IFNE a EX 5 "}, "[GET] \n"},
			{[]string{"--test_hint", "CLIENT TRACKING ON BCAST OPTIN OPTOUT NOLOOP "}, "[REDIRECT id] [PREFIX prefix [PREFIX prefix ...]] \n"},
		} {
			output, err := exec.Command(program, append([]string{"-h", host, "-p", port}, c.args...)...).CombinedOutput()
			if err != nil || !strings.Contains(string(output), c.want) {
				t.Errorf("%s %q: %v\n%.300s\nwant %s", program, c.args, err, output, c.want)
			}
		}
	}
}
