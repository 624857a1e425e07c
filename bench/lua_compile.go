package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const compileHeading = `| Work | Time ratio (spread) | Time, ms | Longest GET meanwhile, ms |
|---|---|---|---|
`

// The number of literals in each of these rows is in its keys.
var compileRows = []row{
	{name: "Lua: compiling 30,000 literals", keys: 30_000},
	{name: "Lua: compiling 300,000 literals", keys: 300_000},
}

// scriptOfLiterals returns a script that lists count different numbers and strings, and returns how many it listed.
func scriptOfLiterals(count int) string {
	// Lua 5.1 allows one function 262,143 constants.
	const perFunction = 150_000
	var source strings.Builder
	source.WriteString("return 0")
	for first := 0; first < count; first += perFunction {
		source.WriteString(" + (function() return #{")
		for i := first; i < min(first+perFunction, count); i++ {
			fmt.Fprintf(&source, [...]string{"%d,", "'s%d',"}[i%2], i)
		}
		source.WriteString("} end)()")
	}
	return source.String()
}

func measureCompile(ctx context.Context, p plan, r row, servers [2]*server) (string, error) {
	source := scriptOfLiterals(r.keys)
	var times, waits [2][]float64
	err := p.inFreshRounds(ctx, r, servers, p.rounds, func(side int, s *server) error {
		took, longest, err := s.besideReader(ctx, func() error {
			listed, err := s.client.Eval(ctx, source, nil).Int()
			if err == nil && listed != r.keys {
				err = fmt.Errorf("the script listed %d of %d literals", listed, r.keys)
			}
			return err
		})
		times[side], waits[side] = append(times[side], took.Seconds()*1000), append(waits[side], longest.Seconds()*1000)
		return err
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s | %.1f / %.1f | %.1f / %.1f", spreadOf(ratiosOf(times[0], times[1])),
		median(times[0]), median(times[1]), median(waits[0]), median(waits[1])), nil
}

// besideReader times some work, and the longest GET of another client meanwhile.
func (s *server) besideReader(ctx context.Context, work func() error) (took, longest time.Duration, err error) {
	reader := s.client.Conn()
	defer reader.Close()
	// Both clients connect before the clock starts.
	if err := errors.Join(reader.Set(ctx, "key", value, 0).Err(), s.client.Ping(ctx).Err()); err != nil {
		return 0, 0, err
	}
	var done atomic.Bool
	var reading errgroup.Group
	reading.Go(func() (err error) {
		// The pause leaves the server's one core to the work.
		for ; err == nil && !done.Load(); time.Sleep(time.Millisecond) {
			began := time.Now()
			err = reader.Get(ctx, "key").Err()
			longest = max(longest, time.Since(began))
		}
		return err
	})
	began := time.Now()
	err = work()
	took = time.Since(began)
	done.Store(true)
	err = errors.Join(err, reading.Wait())
	return took, longest, err
}
