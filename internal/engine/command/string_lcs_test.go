package command

import (
	"math/rand/v2"
	"testing"
)

func TestLevelStepsAgreeWithTheWholeTable(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	text := func() []byte {
		letters, kinds := make([]byte, 1+random.IntN(200)), 1+random.IntN(30)
		for i := range letters {
			letters[i] = byte(random.IntN(kinds))
		}
		return letters
	}
	for range 100 {
		a, b := text(), text()
		level, above := levelSteps(a, b), make([]int, len(b)+1)
		for i := range a {
			row := make([]int, len(b)+1)
			for j := range b {
				if row[j+1] = max(row[j], above[j+1]); a[i] == b[j] {
					row[j+1] = above[j] + 1
				}
				if isLevel := level[j/64*len(a)+i]>>(j%64)&1 == 1; isLevel != (row[j+1] == row[j]) {
					t.Fatalf("%v and %v: the step at %d, %d is wrong", a, b, i, j)
				}
			}
			above = row
		}
	}
}
