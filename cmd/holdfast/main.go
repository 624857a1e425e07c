// Command holdfast operates a Holdfast deployment, and runs its processes.
package main

import (
	"os"

	"github.com/holdfast-kv/holdfast/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
