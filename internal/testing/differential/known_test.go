package differential

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A difference is a way in which Holdfast means to differ from Valkey. Its three
// patterns match the command in upper case, Valkey's reply, and ours.
type difference struct {
	command, valkey, ours string
	// proof, unless nil, must also show that the cause is the one named.
	proof func(mismatch) bool
}

// A mismatch is a command to which the two servers gave different replies, in canonical form.
type mismatch struct {
	command      []string
	valkey, ours string
	// ask runs the episode again in its peer, with a probe in place of the command's step, and returns the reply.
	ask func(probe ...string) string
}

var differences = []difference{
	// Valkey takes any word for FIELDS, or finds it elsewhere. Redis insists on it, as Holdfast does.
	{`^H(P?TTL|P?EXPIRETIME|PERSIST|GETDEL|[GS]ETEX) `, ``, `^-ERR (syntax error|numfields)`, lacksFields},
	// Redis takes options after the fields, as Holdfast does.
	{`^H(P?EXPIRE(AT)?|[GS]ETEX) .*FIELDS .* (F?[NX]X|[GL]T|KEEPTTL|PERSIST|[EP]X(AT)? \S*)$`, `^-ERR (numfields|syntax)`, ``, nil},
	// Redis reads a weight in hexadecimal. Valkey does not, nor does Holdfast.
	{` 0X10 .*AGGREGATE COUNT|AGGREGATE COUNT.* 0X10`, ``, `^-ERR weight value is not a float`, nil},
	// A field's deadline has 48 bits, as in Redis.
	{`^HP?EXPIRE(AT)? \S+ \d{19} |^H[GS]ETEX .* [EP]X(AT)? \d{19} `, ``, `^-ERR invalid expire time`, nil},
	// Valkey keeps -0 in large sorted sets only, and pads ZSCAN's scores in them.
	{`^B?Z|^EVAL.* Z[A-Z]+ `, `[",]-0\b`, ``, sameScores},
	{`^ZSCAN `, `\d{16}`, ``, sameScores},
	// A negative offset selects nothing, and so it does in Valkey's packed sorted sets. In a large
	// one, Valkey hands it to a search that counts negative places from the range's other end.
	{`^Z.* LIMIT -`, `^\[.+\]$|^:[1-9]`, `^\[\]$|^:0$`, isSkiplist},
	// Valkey overflows at the highest and lowest indexes of a list.
	{`^L(SET|INDEX) \S+ -?9223372036854775\d{3}`, `^[^-]`, `^-ERR index out of range|^nil$|^_$`, nil},
	// Valkey reads HSETEX's time only once its conditions hold.
	{`^HSETEX .* F?[NX]X `, `^:0$`, `^-ERR (value is not an integer|invalid expire time)`, hasBadTime},
	// Valkey quotes a text only up to its first zero byte.
	{`\x00`, `^-`, `^-`, sameUpToAQuote},
	// Valkey sorts texts by what comes before their first zero byte.
	{`^SORT.* ALPHA`, `\\x00`, `\\x00`, nil},
	// Holdfast notices damage anywhere in a HyperLogLog, and Valkey only in the part that it reads.
	{`^PF`, ``, `^-INVALIDOBJ`, isDamaged},
}

func (m mismatch) isKnown() bool {
	return slices.ContainsFunc(differences, func(d difference) bool {
		return matches(d.command, m.line()) && matches(d.valkey, m.valkey) && matches(d.ours, m.ours) && (d.proof == nil || d.proof(m))
	})
}

func (m mismatch) line() string { return strings.ToUpper(strings.Join(m.command, " ")) }

var scoreText = regexp.MustCompile(`[",]-?\d+(\.\d+)?(e[-+]\d+)?`)

// sameScores holds if the replies differ only in how they spell scores.
func sameScores(m mismatch) bool {
	shortest := func(text string) string {
		score, _ := strconv.ParseFloat(text[1:], 64)
		return text[:1] + strconv.FormatFloat(score+0, 'g', -1, 64)
	}
	return scoreText.ReplaceAllStringFunc(m.valkey, shortest) == scoreText.ReplaceAllStringFunc(m.ours, shortest)
}

func sameUpToAQuote(m mismatch) bool {
	valkey, _, _ := strings.Cut(m.valkey, "'")
	return strings.HasPrefix(m.ours, valkey+"'")
}

// isSkiplist holds if Valkey has the sorted set that the command reads in its large form.
func isSkiplist(m mismatch) bool {
	source := m.command[1]
	if m.command[0] == "ZRANGESTORE" {
		source = m.command[2]
	}
	return m.ask("OBJECT", "ENCODING", source) == `"skiplist"`
}

// lacksFields holds unless FIELDS and the right count stand where the syntax has them.
func lacksFields(m mismatch) bool {
	width, lastPlace := 1, 2
	switch m.command[0] {
	case "HSETEX":
		width, lastPlace = 2, len(m.command)
	case "HGETEX":
		lastPlace = len(m.command)
	}
	at := slices.IndexFunc(m.command, func(word string) bool { return strings.EqualFold(word, "FIELDS") })
	if at < 2 || at > lastPlace || at+2 >= len(m.command) {
		return true
	}
	words := len(m.command) - at - 2
	return words%width != 0 || m.command[at+1] != strconv.Itoa(words/width)
}

func hasBadTime(m mismatch) bool { return !matches(` [EP]X(AT)? [1-9]\d{0,14} FIELDS `, m.line()) }

// isDamaged has Valkey read all of each HyperLogLog, which it does for a union.
func isDamaged(m mismatch) bool {
	keys := m.command[1:]
	if m.command[0] == "PFADD" {
		keys = keys[:1]
	}
	return strings.HasPrefix(m.ask(append([]string{"PFCOUNT", "missing"}, keys...)...), "-INVALIDOBJ")
}

// isUnreliable reports whether Valkey may store a wrong result and give the right
// reply. It saturates the lowest integers upward.
func isUnreliable(command []string) bool {
	return command[0] == "BITFIELD" && matches(`(?i) SAT .*-92233720368547758`, strings.Join(command, " "))
}

// compiled spares compiling a pattern for each reply.
var compiled = map[string]*regexp.Regexp{}

func matches(pattern, text string) bool {
	if compiled[pattern] == nil {
		compiled[pattern] = regexp.MustCompile(pattern)
	}
	return compiled[pattern].MatchString(text)
}

// peersDiffer matches commands whose replies Redis does not judge, because
// Holdfast gives Valkey's and those differ for some data.
const peersDiffer = `^(DUMP|OBJECT|HEXPIRETIME) `

// followsRedis matches commands whose reply may be Redis's instead: it works out
// a group's lag and a stream's last entry in cases where Valkey gives up or errs.
const followsRedis = `^(xinfo\|groups|xread)$`

// notCompared matches the commands on keys that other tests have to cover: they
// need a second server or a subscriber, describe internals, or are in neither peer.
const notCompared = `^(clusterscan|migrate|restore-asking|s(un)?subscribe|spublish|object\|freq|memory\|usage|pfdebug|bf\..*|fcall.*|evalsha.*)$`
