package sweep

import (
	"crypto/sha1"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// A template makes commands. In its text, spaces part words and ";" parts commands.
// "[ words ]" repeats for each element of the size, and "5[ words ]" five times.
// A <name> stands for one of the variables.
type template []piece

// A piece is a word, a repeated template, or with neither the end of a command.
type piece struct {
	word     []variable
	repeated template
	times    int
}

// A place is what the variables are made from.
type place struct {
	size    int
	numbers bool
	// key is the number of the key, and turn counts the requests or repeats on it.
	key, turn int
	// dump is the server's own answer to DUMP.
	dump []byte
}

// index visits each element once in size turns, in a scattered order.
func (p *place) index() int { return p.turn * 7919 % max(p.size, 1) }

func (p *place) element(to []byte, index int) []byte {
	if p.numbers {
		return appendInt(to, 1000+index*37)
	}
	return appendInt(append(to, "member:"...), 1_000_000+index)
}

func appendInt(to []byte, n int) []byte { return strconv.AppendInt(to, int64(n), 10) }

type variable func(to []byte, p *place) []byte

func constant(text string) variable {
	return func(to []byte, _ *place) []byte { return append(to, text...) }
}

func integer(of func(*place) int) variable {
	return func(to []byte, p *place) []byte { return appendInt(to, of(p)) }
}

// degrees scatters the elements over one degree.
func degrees(from float64, stride int) variable {
	return func(to []byte, p *place) []byte {
		return strconv.AppendFloat(to, from+float64(p.index()*stride%10007)/10007, 'f', 5, 64)
	}
}

// excerpt takes size bytes, from a start that differs by key.
func excerpt(source func() []byte, shift int) variable {
	return func(to []byte, p *place) []byte { return append(to, source()[p.key%1000+shift:][:p.size]...) }
}

const (
	sourceBytes = 1<<20 + 4096
	script      = "return redis.call('GET', KEYS[1])"
	library     = "#!lua name=sweep\nredis.register_function{function_name='read', flags={'no-writes'}, " +
		"callback=function(keys) return redis.call('GET', keys[1]) end}"
)

var noise = sync.OnceValue(func() []byte {
	bytes := make([]byte, sourceBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(bytes) // It never fails.
	return bytes
})

// prose compresses about as well as the JSON that applications cache.
var prose = sync.OnceValue(func() (text []byte) {
	random := rand.New(rand.NewPCG(1, 2))
	for len(text) < sourceBytes {
		text = fmt.Appendf(text, `{"id":%d,"name":"user %x","visits":%d,"plan":"basic"},`, random.Uint32(), random.Uint32(), random.IntN(500))
	}
	return text
})

var variables = map[string]variable{
	"key": func(to []byte, p *place) []byte { return appendInt(append(to, "key:"...), p.key) },
	// The data has element, and lacks new. Half of shifted are in it.
	"element": func(to []byte, p *place) []byte { return p.element(to, p.index()) },
	"new":     func(to []byte, p *place) []byte { return p.element(to, p.size+p.turn) },
	"shifted": func(to []byte, p *place) []byte { return p.element(to, p.index()+p.size/2) },
	"value": func(to []byte, p *place) []byte {
		if !p.numbers {
			to = append(to, "some value "...)
		}
		return appendInt(to, 10_000+p.index())
	},
	"index":   integer((*place).index),
	"index+9": integer(func(p *place) int { return p.index() + 9 }),
	"turn":    integer(func(p *place) int { return p.turn }),
	"size":    integer(func(p *place) int { return p.size }),
	"half":    integer(func(p *place) int { return p.size / 2 }),
	"lon":     degrees(13, 3571),
	"lat":     degrees(52, 6007),
	"text":    excerpt(prose, 0),
	"text2":   excerpt(prose, 2000),
	"bits":    excerpt(noise, 0),
	"bits2":   excerpt(noise, 2000),
	"dump":    func(to []byte, p *place) []byte { return append(to, p.dump...) },
	"script":  constant(script),
	"sha":     constant(fmt.Sprintf("%x", sha1.Sum([]byte(script)))),
	"library": constant(library),
}

var partOfWord = regexp.MustCompile(`<[^>]+>|[^<]+`)

func parse(text string) template {
	t, _ := parseWords(strings.Fields(text))
	return t
}

// parseWords stops after a closing bracket, and returns the words that follow it.
func parseWords(words []string) (t template, rest []string) {
	for len(words) > 0 {
		var next piece
		word := words[0]
		words = words[1:]
		switch {
		case word == "]":
			return t, words
		case strings.HasSuffix(word, "["):
			next.times, _ = strconv.Atoi(word[:len(word)-1]) // Without a number it is 0, for the size.
			next.repeated, words = parseWords(words)
		case word != ";":
			for _, part := range partOfWord.FindAllString(word, -1) {
				fill := constant(part)
				if part[0] == '<' {
					if fill = variables[part[1:len(part)-1]]; fill == nil {
						panic("sweep: no variable " + part)
					}
				}
				next.word = append(next.word, fill)
			}
		}
		t = append(t, next)
	}
	return t, nil
}

// A batch is commands that are sent together.
type batch struct {
	bytes    []byte
	commands int
	// The command that is being made has so many words, which are encoded in pending.
	words   int
	pending resp.Writer
	word    []byte
}

func (b *batch) reset() { b.bytes, b.commands = b.bytes[:0], 0 }

func (b *batch) add(t template, at place) {
	b.expand(t, &at)
	b.endCommand()
}

func (b *batch) expand(t template, at *place) {
	for _, p := range t {
		switch {
		case p.word != nil:
			b.word = b.word[:0]
			for _, fill := range p.word {
				b.word = fill(b.word, at)
			}
			b.pending.Bulk(b.word)
			b.words++
		case p.repeated != nil:
			inner, times := *at, p.times
			if times == 0 {
				inner.turn, times = 0, at.size
			}
			for inner.turn *= times; times > 0; times-- {
				b.expand(p.repeated, &inner)
				inner.turn++
			}
		default:
			b.endCommand()
		}
	}
}

func (b *batch) endCommand() {
	if b.words > 0 {
		b.bytes = append(append(appendInt(append(b.bytes, '*'), b.words), "\r\n"...), b.pending.Buffer...)
		b.pending.Buffer, b.words = b.pending.Buffer[:0], 0
		b.commands++
	}
}
