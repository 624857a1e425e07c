package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const scaleHeading = `| Work | Sizes | Cost | At the usual size | At ten times that | Growth |
|---|---|---|---|---|---|
`

// scaleRounds is fewer than other rows get, because each row has two sizes.
const scaleRounds = 3

// A scaling is work whose cost for each unit should not depend on a size.
type scaling struct {
	name, sizes, unit string
	usual             int
	// fill, if set, is a command that adds the key or element numbered __rand_int__.
	fill string
	cost cost
}

// A cost does some work on a server, and returns what a unit of it took.
type cost func(ctx context.Context, s *server, size int) (float64, error)

const (
	perRequest = "CPU ns a request"
	millions   = "1M, 10M"
	thousands  = "1,000, 10,000"
)

var scalings = []scaling{
	{name: "keys, GET and SET", sizes: millions, usual: keyCount, unit: perRequest,
		fill: set + value, cost: requests(get + " ; " + set + value)},
	{name: "fields of a hash, HGET and HSET", sizes: millions, usual: keyCount, unit: perRequest,
		fill: "HSET hash item__rand_int__ text", cost: requests("HGET hash item__rand_int__ ; HSET hash item__rand_int__ next")},
	{name: "members of a sorted set, ZRANK and ZADD", sizes: millions, usual: keyCount, unit: perRequest,
		fill: "ZADD zset __rand_int__ item__rand_int__", cost: requests("ZRANK zset item__rand_int__ ; ZADD zset __rand_int__ item__rand_int__")},
	{name: "elements of a list, RPUSH and LPOP", sizes: millions, usual: keyCount, unit: perRequest,
		fill: "RPUSH list item__rand_int__", cost: requests("RPUSH list item__rand_int__ ; LPOP list")},
	{name: "busy connections", sizes: thousands, usual: 1000, unit: perRequest, cost: busyConnections},
	{name: "idle connections", sizes: thousands, usual: 1000, unit: "CPU ns a second for each", cost: idleTime},
	{name: "memory of an idle connection", sizes: thousands, usual: 1000, unit: "resident bytes", cost: idleMemory(64)},
	{name: "the same after a value of 32 KB", sizes: thousands, usual: 1000, unit: "resident bytes", cost: idleMemory(32 << 10)},
	{name: "subscribers", sizes: thousands, usual: 1000, unit: "CPU ns a delivery", cost: deliveries(1)},
	{name: "subscribers, pipeline 16", sizes: thousands, usual: 1000, unit: "CPU ns a delivery", cost: deliveries(16)},
	{name: "clients blocked on one key", sizes: thousands, usual: 1000, unit: "CPU ns to block and wake",
		cost: wakeUps(func(int) string { return numbered("queue", 0) })},
	{name: "clients blocked on a key each", sizes: thousands, usual: 1000, unit: "CPU ns to block and wake",
		cost: wakeUps(func(client int) string { return numbered("queue", client) })},
}

func (sc scaling) rowName() string { return "Scale: " + sc.name }

func scaleRows() (rows []row) {
	for _, sc := range scalings {
		rows = append(rows, row{name: sc.rowName()})
	}
	return rows
}

func measureScale(ctx context.Context, p plan, r row, servers [2]*server) (string, error) {
	var sc scaling
	for _, sc = range scalings {
		if sc.rowName() == r.name {
			break
		}
	}
	usual, err := sc.measure(ctx, p, r, servers, sc.usual)
	if err != nil {
		return "", err
	}
	var tenfold [2]float64
	_, err = runRow(ctx, p, r, func(ctx context.Context, p plan, _ row, fresh [2]*server) (_ string, err error) {
		tenfold, err = sc.measure(ctx, p, r, fresh, 10*sc.usual)
		return "", err
	})
	return fmt.Sprintf("%s | %s | %.0f / %.0f | %.0f / %.0f | **%.2f** / %.2f", sc.sizes, sc.unit,
		usual[0], usual[1], tenfold[0], tenfold[1], tenfold[0]/usual[0], tenfold[1]/usual[1]), err
}

// measure returns each server's median cost at one size.
func (sc scaling) measure(ctx context.Context, p plan, r row, servers [2]*server, size int) (medians [2]float64, err error) {
	var costs [2][]float64
	err = p.inFreshRounds(ctx, r, servers, min(p.rounds, scaleRounds), func(side int, s *server) error {
		if sc.fill != "" {
			if _, err := s.addMany(ctx, size, sc.fill); err != nil {
				return err
			}
		}
		figure, err := sc.cost(ctx, s, size)
		costs[side] = append(costs[side], figure)
		return err
	})
	if err != nil {
		return medians, fmt.Errorf("at %d: %w", size, err)
	}
	return [2]float64{median(costs[0]), median(costs[1])}, nil
}

// requests is the cost of a sequence of commands on random keys or elements.
func requests(sequence string) cost {
	const count = 320_000
	return func(ctx context.Context, s *server, size int) (float64, error) {
		return s.nanosecondsEach(ctx, count, func() error {
			_, err := runGenerator(ctx, s, append([]string{"-c", "50", "-P", "8", "-n", strconv.Itoa(count), "-r", strconv.Itoa(size)},
				strings.Fields(sequence)...)...)
			return err
		})
	}
}

// nanosecondsEach returns the server's CPU time for each of the units that work does.
func (s *server) nanosecondsEach(ctx context.Context, units int, work func() error) (float64, error) {
	before, err := s.cpuTime(ctx)
	if err == nil {
		err = work()
	}
	var after time.Duration
	if err == nil {
		after, err = s.cpuTime(ctx)
	}
	return float64(after-before) / float64(units), err
}
