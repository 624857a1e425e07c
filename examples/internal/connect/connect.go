// Package connect makes the client that the recipes use.
package connect

import (
	"context"
	"flag"
	"log"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Cluster returns a client that keeps sending a command until a failover is over.
// That is safe only for commands that may run twice, as those of the recipes may.
func Cluster(addrs ...string) *redis.ClusterClient {
	return redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: addrs,
		// A retry counts as a redirection.
		MaxRedirects: 50, MinRetryBackoff: 20 * time.Millisecond, MaxRetryBackoff: 500 * time.Millisecond,
		// A command that finds its master dead asks for the topology once, which is too
		// early, and then sees only what this interval brings. The default is a minute.
		ClusterStateReloadInterval: 500 * time.Millisecond,
	})
}

// Main runs a program against the cluster that the flag -addrs names.
func Main(run func(context.Context, redis.UniversalClient) error) {
	addrs := flag.String("addrs", "127.0.0.1:7000,127.0.0.1:7001", "some of the cluster's nodes")
	flag.Parse()
	client := Cluster(strings.Split(*addrs, ",")...)
	err := run(context.Background(), client)
	client.Close()
	if err != nil {
		log.Fatal(err)
	}
}
