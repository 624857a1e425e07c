package stats

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestARankingAgreesWithExactCounts(t *testing.T) {
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		popularity := rand.NewZipf(random, 1.05, 1, 1<<20)
		ranking, exact, sum := NewRanking(), map[string]int64{}, int64(0)
		for range 50_000 {
			name, weight := fmt.Sprint("key", popularity.Uint64()), 1+random.Int64N(100)
			ranking.Add([]byte(name), weight)
			exact[name] += weight
			sum += weight
		}
		keys, total := ranking.Heaviest(len(exact))
		if total != sum || len(keys) != rankingShards*shardContenders {
			t.Fatalf("seed %d: %d keys of %d weigh %d, want %d", seed, len(keys), len(exact), total, sum)
		}
		found := map[string]int64{}
		for i, key := range keys {
			if found[key.Name] = key.Weight; key.Weight > exact[key.Name] || i > 0 && key.Weight > keys[i-1].Weight {
				t.Fatalf("seed %d: place %d has %v, which weighs %d", seed, i, key, exact[key.Name])
			}
		}
		for name, weight := range exact {
			if weight-found[name] > sum/shardContenders {
				t.Errorf("seed %d: %s weighs %d of %d, and is shown with %d", seed, name, weight, sum, found[name])
			}
		}
	}
}

func TestARankingKeepsTheStartOfALongName(t *testing.T) {
	ranking, start := NewRanking(), strings.Repeat("x", maxRankedNameBytes)
	ranking.Add([]byte(start+"a"), 1)
	ranking.Add([]byte(start+"bc"), 2)
	keys, _ := ranking.Heaviest(2)
	if keys[0] != (Ranked{start + "... (2 more bytes)", 2}) || keys[1] != (Ranked{start + "... (1 more bytes)", 1}) {
		t.Error(keys)
	}
}
