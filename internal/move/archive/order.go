package archive

import (
	"context"
	"iter"
	"sync"
)

// inOrder yields the results of some fetches, of which several run ahead. It ends after an error.
func inOrder[T any](ctx context.Context, count, ahead int, fetch func(context.Context, int) (T, error)) iter.Seq2[T, error] {
	type result struct {
		value T
		err   error
	}
	return func(yield func(T, error) bool) {
		var running sync.WaitGroup
		defer running.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var due []chan result
		for next := 0; next < count || len(due) > 0; due = due[1:] {
			for ; next < count && len(due) < ahead; next++ {
				done, i := make(chan result, 1), next
				due = append(due, done)
				running.Go(func() {
					value, err := fetch(ctx, i)
					done <- result{value, err}
				})
			}
			r := <-due[0]
			if r.err == nil {
				r.err = context.Cause(ctx)
			}
			if !yield(r.value, r.err) || r.err != nil {
				return
			}
		}
	}
}
