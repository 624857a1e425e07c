// Package differential is a test and nothing else. It sends random commands,
// valid and not, to Holdfast and to Valkey, and compares the replies and what a
// replica ends up with. What only Redis has is compared with Redis, in episodes
// of its own. For a longer or another run:
//
//	go test ./internal/testing/differential -episodes 5000 -seed 1000 [-peer redis]
package differential
