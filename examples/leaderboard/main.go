// Leaderboard ranks the winners of some games, one of which is reported twice.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/examples/internal/connect"
	"github.com/holdfast-kv/holdfast/examples/internal/leaderboard"
)

func main() { connect.Main(run) }

func run(ctx context.Context, client redis.UniversalClient) error {
	board := &leaderboard.Board{Client: client, Name: rand.Text()}
	err := errors.Join(
		board.Award(ctx, "game 1", "red", 30),
		board.Award(ctx, "game 2", "blue", 20),
		board.Award(ctx, "game 2", "blue", 20),
		board.Award(ctx, "game 3", "green", 10),
	)
	if err != nil {
		return err
	}
	top, err := board.Top(ctx, 10)
	for _, standing := range top {
		fmt.Printf("%d. %s has %d\n", standing.Place, standing.Player, standing.Points)
	}
	return err
}
