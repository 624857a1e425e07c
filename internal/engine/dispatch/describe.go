package dispatch

import (
	"cmp"
	"fmt"
	"time"

	"github.com/holdfast-kv/holdfast/internal/network/pubsub"
	"github.com/holdfast-kv/holdfast/internal/network/server"
)

// Describe returns the line of CLIENT LIST for this client, or for another as this one sees it.
func (cl *Client) Describe(client *Client) string {
	profile, info := client.Profile(), client.Conn.Info()
	last, commands := client.lastSpec.Load(), client.commands.Load()
	if client == cl {
		last, commands = client.batch.current, commands+client.batch.finished
	}
	command, queued, redirect, protocol := "NULL", -1, int64(-1), 2
	if last != nil {
		command = last.fullName
	}
	if profile.InMulti {
		queued = profile.Queued
	}
	if profile.Tracking.On {
		redirect = profile.Tracking.Redirect
	}
	if info.RESP3 {
		protocol = 3
	}
	// go-redis up to 9.18 at least refuses a line with a field that it does not know.
	flags := client.Flags()
	if letters := profile.Capabilities(); letters != "" {
		flags += " capa=" + letters
	}
	subscriber := client.Subscriber
	return fmt.Sprintf("id=%d addr=%v laddr=%v fd=%d name=%s age=%d idle=%d flags=%s db=%d sub=%d psub=%d ssub=%d "+
		"multi=%d watch=%d qbuf=%d qbuf-free=%d argv-mem=0 multi-mem=%d rbs=0 rbp=0 obl=0 oll=0 omem=%d tot-mem=%d events=r "+
		"cmd=%s user=%s redir=%d resp=%d lib-name=%s lib-ver=%s tot-net-in=%d tot-net-out=%d tot-cmds=%d",
		client.Conn.ID(), client.Conn.RemoteAddr(), client.Conn.LocalAddr(), info.Descriptor, profile.Name,
		info.Age/time.Second, info.Idle/time.Second, flags, profile.DB,
		subscriber.Count(pubsub.Channel), subscriber.Count(pubsub.Pattern), subscriber.Count(pubsub.ShardChannel),
		queued, profile.Watched, info.InputBytes, max(info.InputCapacity-info.InputBytes, 0), profile.QueuedBytes,
		info.OutputBytes, bufferBytes(info)+int64(profile.QueuedBytes),
		command, profile.User.Name, redirect, protocol, profile.Library, profile.LibraryVersion, info.BytesIn, info.BytesOut, commands)
}

// Flags returns the client's letters in CLIENT LIST. Any goroutine may call it.
func (cl *Client) Flags() string {
	p := cl.Profile()
	blocked, _ := cl.Blocked()
	var letters []byte
	for _, flag := range []struct {
		letter byte
		set    bool
	}{
		{'O', p.Monitor}, {'S', cl.Conn.Class() == server.Replica}, {'P', cl.Subscriber.Active()}, {'x', p.InMulti},
		{'b', blocked}, {'t', p.Tracking.On}, {'R', cl.RedirectBroken()}, {'B', p.Tracking.Broadcast},
		{'d', cl.transaction.outdated.Load()}, {'U', cl.Conn.UnixPath() != ""}, {'r', p.ReadsReplica}, {'e', p.NoEvict}, {'T', p.NoTouch},
		{'I', p.ImportSource},
	} {
		if flag.set {
			letters = append(letters, flag.letter)
		}
	}
	return cmp.Or(string(letters), "N")
}
