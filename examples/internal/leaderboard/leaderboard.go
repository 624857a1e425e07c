// Package leaderboard ranks players by points, and counts each event once.
package leaderboard

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// A bare ZINCRBY would count twice whenever it was sent again.
var award = redis.NewScript(`
	local board, event, player, points, memory = KEYS[1], KEYS[2], ARGV[1], ARGV[2], ARGV[3]
	if redis.call('SET', event, 1, 'NX', 'PX', memory) then
		redis.call('ZINCRBY', board, points, player)
	end
	return 1`)

// eventMemory must be longer than anybody goes on repeating an event.
const eventMemory = time.Hour

// A Board is one ranking.
type Board struct {
	Client redis.UniversalClient
	Name   string
}

// A Standing is a player's place, from 1. Of players with equal points, the name that sorts last is first.
type Standing struct {
	Place  int64
	Player string
	Points int64
}

func (b *Board) key() string { return "board:{" + b.Name + "}" }

// Award gives a player the points for an event, unless an event of that id has been counted.
func (b *Board) Award(ctx context.Context, event, player string, points int64) error {
	return award.Run(ctx, b.Client, []string{b.key(), b.key() + ":event:" + event}, player, points, eventMemory.Milliseconds()).Err()
}

// Top returns the best players.
func (b *Board) Top(ctx context.Context, count int64) (top []Standing, err error) {
	if count < 1 {
		return nil, nil
	}
	players, err := b.Client.ZRevRangeWithScores(ctx, b.key(), 0, count-1).Result()
	for i, player := range players {
		top = append(top, Standing{Place: int64(i + 1), Player: player.Member.(string), Points: int64(player.Score)})
	}
	return top, err
}

// Of returns one player's standing, or redis.Nil if they have none.
func (b *Board) Of(ctx context.Context, player string) (Standing, error) {
	rank, err := b.Client.ZRevRankWithScore(ctx, b.key(), player).Result()
	return Standing{Place: rank.Rank + 1, Player: player, Points: int64(rank.Score)}, err
}
