package admin

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/store/evict"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types"
	"github.com/holdfast-kv/holdfast/internal/types/codec/digest"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	maxTopKeyBytes = 1024
	// hotPeriod is how long the uses of keys are counted where eviction does not count them.
	hotPeriod = 2 * time.Second
)

// eachKey visits a snapshot, so no lock is held while a large value is read.
func eachKey(ctx context.Context, data *keyspace.Keyspace, visit func(db int, v *keyspace.Value)) error {
	snapshot, err := data.Snapshot(ctx, func() {})
	if err != nil {
		return err
	}
	defer snapshot.Close()
	return snapshot.Each(func(db int, v *keyspace.Value) error {
		visit(db, v)
		return ctx.Err()
	})
}

// Survey answers control.Survey.
func Survey(ctx context.Context, engine *dispatch.Engine, request message.SurveyRequest) ([]message.SlotSurvey, error) {
	surveys, digests := make([]message.SlotSurvey, slots.Count), make([]digest.Sum, slots.Count)
	var err error
	switch {
	case request.Deep:
		err = eachKey(ctx, engine.Data, func(db int, v *keyspace.Value) {
			slot := slots.Of(v.Key())
			surveys[slot].Keys++
			surveys[slot].Bytes += int64(v.Bytes())
			if request.Digests {
				value := types.Digest(v)
				digests[slot].Add(int64(db), v.Key(), value[:])
			}
		})
	case engine.Settings.Get().ClusterEnabled:
		for slot := range slots.Slot(slots.Count) {
			engine.Data.Lock(keyspace.StripeOf(slot))
			surveys[slot].Keys = int64(engine.Data.SlotSize(slot))
			engine.Data.Unlock(keyspace.StripeOf(slot))
		}
	default:
		err = message.Errorf(message.Refused, "only a node of a cluster counts its keys by slot")
	}
	for slot := range surveys {
		if surveys[slot].Slot = slots.Slot(slot); request.Digests {
			surveys[slot].Digest = digests[slot].String()
		}
	}
	return slices.DeleteFunc(surveys, func(s message.SlotSurvey) bool { return s.Keys == 0 }), err
}

// TopKeys answers control.TopKeys.
func TopKeys(ctx context.Context, engine *dispatch.Engine, request message.TopKeysRequest) (top []message.TopKey, err error) {
	policy := evict.Policy{Eviction: &engine.Settings.Get().Eviction, Now: engine.Now().UnixMilli()}
	var uses *dispatch.Uses
	if request.Hot && !policy.CountsUses() {
		if uses, err = engine.CountUses(ctx, hotPeriod); err != nil {
			return nil, message.Errorf(message.Refused, "%v", err)
		}
	}
	count := min(request.Count, message.MaxTopKeys)
	err = eachKey(ctx, engine.Data, func(db int, v *keyspace.Value) {
		key := message.TopKey{DB: db, Bytes: int64(v.Bytes())}
		if uses != nil {
			if key.Frequency = uses.Of(db, v.Key()); key.Frequency == 0 {
				return
			}
		} else if request.Hot {
			key.Frequency = policy.Frequency(v.Access())
		}
		place, _ := slices.BinarySearchFunc(top, key, func(above, key message.TopKey) int {
			return cmp.Or(cmp.Compare(key.Frequency, above.Frequency), cmp.Compare(key.Bytes, above.Bytes), -1)
		})
		if name := v.Key(); place < count {
			key.Name, key.Slot, key.Type = slices.Clone(name[:min(len(name), maxTopKeyBytes)]), slots.Of(name), types.Of(v).Name()
			top = slices.Insert(top[:min(len(top), count-1)], place, key)
		}
	})
	return top, err
}
