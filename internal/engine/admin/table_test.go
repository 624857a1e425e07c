package admin_test

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/node"
)

// routing returns what clients and ACL rely on in each command's part of COMMAND.
func routing(t *testing.T, conn *nodetest.Conn) map[string]string {
	conn.Send("COMMAND")
	all, err := conn.ReadValue()
	if err != nil {
		t.Fatal(err)
	}
	described := map[string]string{}
	for pending := all.Elements; len(pending) > 0; pending = pending[1:] {
		fields := pending[0].Elements
		flags := slices.DeleteFunc(fields[2].Elements, func(flag resp.Value) bool {
			return slices.Contains([]string{"skip_slowlog", "skip_commandlog", "all_dbs"}, flag.Text)
		})
		parts := []string{fields[1].String(), resp.Value{Type: '*', Elements: flags}.String()}
		for _, field := range fields[3:8] {
			parts = append(parts, field.String())
		}
		for _, keySpec := range fields[8].Elements {
			withoutNotes := keySpec.Elements[len(keySpec.Elements)-6:]
			parts = append(parts, resp.Value{Type: '*', Elements: withoutNotes}.String())
		}
		described[fields[0].Text] = strings.Join(parts, " ")
		pending = append(pending, fields[9].Elements...)
	}
	return described
}

// startWholeNode runs a node that has the commands of roles too, and returns its address.
func startWholeNode(t *testing.T) string {
	port := strconv.Itoa(freeport.For(t))
	settings, err := config.Load[config.Node]([]string{"--port", port, "--dir", t.TempDir(), "--save", "", "--loglevel", "nothing"})
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- node.Run(t.Context(), settings) }()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	return nodetest.AwaitListener(t, port)
}

func TestCommandsAreDescribedAsValkeyOrRedisDescribesThem(t *testing.T) {
	valkey := routing(t, nodetest.Dial(t, nodetest.StartPeer(t, nodetest.Valkey)))
	redis := routing(t, nodetest.Dial(t, nodetest.StartPeer(t, nodetest.Redis)))
	for name, ours := range routing(t, nodetest.Dial(t, startWholeNode(t))) {
		if want := cmp.Or(valkey[name], redis[name]); want != "" && ours != want && ours != redis[name] {
			t.Errorf("%s\n got %s\nwant %s", name, ours, want)
		}
	}
}
