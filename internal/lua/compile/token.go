package compile

import "fmt"

// A kind of token is its character, or one of those below.
type kind int32

const (
	tokenAnd kind = 256 + iota
	tokenBreak
	tokenDo
	tokenElse
	tokenElseif
	tokenEnd
	tokenFalse
	tokenFor
	tokenFunction
	tokenIf
	tokenIn
	tokenLocal
	tokenNil
	tokenNot
	tokenOr
	tokenRepeat
	tokenReturn
	tokenThen
	tokenTrue
	tokenUntil
	tokenWhile
	tokenConcat
	tokenDots
	tokenEqual
	tokenAtLeast
	tokenAtMost
	tokenUnequal
	tokenNumber
	tokenName
	tokenString
	tokenEOF
)

var spellings = [...]string{
	"and", "break", "do", "else", "elseif", "end", "false", "for", "function", "if", "in", "local", "nil", "not", "or",
	"repeat", "return", "then", "true", "until", "while", "..", "...", "==", ">=", "<=", "~=", "<number>", "<name>", "<string>", "<eof>",
}

func (k kind) String() string {
	switch {
	case k >= tokenAnd:
		return spellings[k-tokenAnd]
	case k < ' ' || k == 0x7f:
		return fmt.Sprintf("char(%d)", int(k))
	}
	return string([]byte{byte(k)})
}

// keywordsFrom has, for each letter, the first keyword that starts with it or a later one.
var keywordsFrom = func() (first [27]kind) {
	k := tokenAnd
	for letter := range first {
		for k <= tokenWhile && int(k.String()[0]-'a') < letter {
			k++
		}
		first[letter] = k
	}
	return first
}()

func kindOfWord(word string) kind {
	if letter := word[0] - 'a'; letter < 26 {
		for k := keywordsFrom[letter]; k < keywordsFrom[letter+1]; k++ {
			if spellings[k-tokenAnd] == word {
				return k
			}
		}
	}
	return tokenName
}

type token struct {
	kind kind
	// start is its place in the source.
	start int32
	// text is a name, a numeral as it is written, or what a string stands for.
	text   string
	number float64
}
