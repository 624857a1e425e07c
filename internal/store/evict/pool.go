package evict

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// victimsPerRound is how many keys one round of sampling chooses, so that its
// pass over the stripes costs each of them little.
const victimsPerRound = 128

// A Victim is a key that was among the worst of its sample.
type Victim struct {
	DB   int
	Name []byte

	worth    int64
	stamp    uint32
	deadline int64
	// start and end place the name while the pool's buffer may still move.
	start, end int
}

// Unchanged reports whether the key has not been used since it was chosen.
func (victim *Victim) Unchanged(v *keyspace.Value) bool {
	return v.Access() == victim.stamp && v.Deadline() == victim.deadline
}

// A Pool holds the next victims. It is not safe for concurrent use.
type Pool struct {
	policy config.EvictionPolicy
	// sample is sorted by worth, and sample[next:chosen] are still to go.
	sample       []Victim
	next, chosen int
	names        []byte
	// candidates is how many keys the policy could evict at the last round.
	candidates int
}

// Next returns the next key to evict, which is valid until the next call, or nil
// if the policy allows none. The caller holds no stripe.
func (p *Pool) Next(data *keyspace.Keyspace, policy Policy) *Victim {
	for p.next == p.chosen || p.policy != policy.Policy {
		if p.refill(data, policy); p.candidates == 0 {
			return nil
		}
	}
	victim := &p.sample[p.next]
	victim.Name = p.names[victim.start:victim.end]
	p.next++
	return victim
}

// refill samples each stripe in proportion to its keys, and keeps the worst.
func (p *Pool) refill(data *keyspace.Keyspace, policy Policy) {
	samples := policy.Samples
	if policy.Policy.Order == config.Random {
		samples = 1
	}
	// Without a count from an earlier round, this one only counts.
	var share float64
	if p.candidates > 0 {
		share = min(float64(victimsPerRound*samples)/float64(p.candidates), 1)
	}
	if cap(p.names) > 1<<20 {
		p.names = nil
	}
	p.policy, p.sample, p.names, p.candidates = policy.Policy, p.sample[:0], p.names[:0], 0
	for stripe := range keyspace.StripeCount {
		data.Lock(1 << stripe)
		for db := range data.Databases() {
			p.sampleStripe(data, policy, db, stripe, share)
		}
		data.Unlock(1 << stripe)
	}
	slices.SortFunc(p.sample, func(a, b Victim) int { return cmp.Compare(a.worth, b.worth) })
	p.next, p.chosen = 0, (len(p.sample)+samples-1)/samples
	// A sample of most candidates shows their true order by age, and no key that comes later is older.
	if order := policy.Policy.Order; order == config.LeastRecent || order == config.LeastRecentlyModified {
		p.chosen = max(p.chosen, int(float64(len(p.sample))*share/2))
	}
}

func (p *Pool) sampleStripe(data *keyspace.Keyspace, policy Policy, db, stripe int, share float64) {
	counts := data.CountUnsheltered(db, 1<<stripe)
	candidates := counts.Keys
	if policy.Policy.TimedOnly {
		candidates = counts.WithDeadline
	}
	if candidates == 0 {
		return
	}
	p.candidates += candidates
	count := min(int(float64(candidates)*share+rand.Float64()), 4*victimsPerRound)
	data.Sample(db, stripe, count, policy.Policy.TimedOnly, func(v *keyspace.Value) {
		start := len(p.names)
		p.names = append(p.names, v.Key()...)
		p.sample = append(p.sample, Victim{
			DB: db, worth: policy.worth(v), stamp: v.Access(), deadline: v.Deadline(), start: start, end: len(p.names),
		})
	})
}
