package authority

import (
	"encoding/json"
	"fmt"
)

// newestFormat versions commands and snapshots. It must rise whenever an older
// sentinel would apply a command differently, so that it stops instead. Each
// is written in the lowest format that holds it: 2 only for a Roomy Register.
const newestFormat = 2

type envelope[T any] struct {
	Format int `json:"format"`
	Value  T   `json:"value"`
}

// Encode returns the stored form of a command or a state.
func Encode[T Command | State](value T) ([]byte, error) {
	format := 1
	if command, ok := any(value).(Command); ok && command.Register != nil && command.Register.Roomy {
		format = 2
	}
	return json.Marshal(envelope[T]{Format: format, Value: value})
}

// Decode reads what Encode wrote, in this release or an earlier one.
func Decode[T Command | State](data []byte) (T, error) {
	var value T
	var stored envelope[json.RawMessage]
	if err := json.Unmarshal(data, &stored); err != nil {
		return value, fmt.Errorf("damaged Raft data: %w", err)
	}
	if stored.Format < 1 || stored.Format > newestFormat {
		return value, fmt.Errorf("the Raft data has format %d, and this release reads up to %d: upgrade this sentinel", stored.Format, newestFormat)
	}
	if err := json.Unmarshal(stored.Value, &value); err != nil {
		return value, fmt.Errorf("damaged Raft data: %w", err)
	}
	return value, nil
}
