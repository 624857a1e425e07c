package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/process/daemon"
	"github.com/holdfast-kv/holdfast/node"
	"github.com/holdfast-kv/holdfast/proxy"
	"github.com/holdfast-kv/holdfast/sentinel"
)

func newNode() *cobra.Command {
	return newProcess("node", "Run a data node, as holdfast-node does", node.Run)
}

func newSentinel() *cobra.Command {
	return newProcess("sentinel", "Run a sentinel, as holdfast-sentinel does", sentinel.Run)
}

func newProxy() *cobra.Command {
	return newProcess("proxy", "Run a proxy, which gives a whole group one address for plain clients", proxy.Run)
}

func newProcess[T config.Role](name, summary string, run func(context.Context, *T) error) *cobra.Command {
	return &cobra.Command{
		Use:                name + " [FILE] [--name value]…",
		Short:              summary,
		DisableFlagParsing: true,
		RunE: func(_ *cobra.Command, args []string) error {
			return exitCode(daemon.Main("holdfast "+name, args, run))
		},
	}
}
