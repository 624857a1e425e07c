package dispatch

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/holdfast-kv/holdfast/internal/network/pubsub"
	"github.com/holdfast-kv/holdfast/internal/network/server"
)

// Describe returns the line of CLIENT LIST for this client, or for another as this one sees it.
func (cl *Client) Describe(client *Client) string { return string(cl.AppendDescription(nil, client)) }

// AppendDescription appends what Describe returns.
func (cl *Client) AppendDescription(line []byte, client *Client) []byte {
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
	number := func(label string, n int64) { line = strconv.AppendInt(append(line, label...), n, 10) }
	text := func(label, value string) { line = append(append(line, label...), value...) }
	number("id=", client.Conn.ID())
	line = appendAddr(append(line, " addr="...), client.Conn.RemoteAddr())
	line = appendAddr(append(line, " laddr="...), client.Conn.LocalAddr())
	number(" fd=", int64(info.Descriptor))
	text(" name=", profile.Name)
	number(" age=", int64(info.Age/time.Second))
	number(" idle=", int64(info.Idle/time.Second))
	text(" flags=", client.Flags())
	// go-redis up to 9.18 at least refuses a line with a field that it does not know.
	if letters := profile.Capabilities(); letters != "" {
		text(" capa=", letters)
	}
	number(" db=", int64(profile.DB))
	number(" sub=", int64(client.Subscriber.Count(pubsub.Channel)))
	number(" psub=", int64(client.Subscriber.Count(pubsub.Pattern)))
	number(" ssub=", int64(client.Subscriber.Count(pubsub.ShardChannel)))
	number(" multi=", int64(queued))
	number(" watch=", int64(profile.Watched))
	number(" qbuf=", info.InputBytes)
	number(" qbuf-free=", max(info.InputCapacity-info.InputBytes, 0))
	number(" argv-mem=0 multi-mem=", int64(profile.QueuedBytes))
	number(" rbs=0 rbp=0 obl=0 oll=0 omem=", info.OutputBytes)
	number(" tot-mem=", info.BufferBytes()+int64(profile.QueuedBytes))
	text(" events=r cmd=", command)
	text(" user=", profile.User.Name)
	number(" redir=", redirect)
	number(" resp=", int64(protocol))
	text(" lib-name=", profile.Library)
	text(" lib-ver=", profile.LibraryVersion)
	number(" tot-net-in=", info.BytesIn)
	number(" tot-net-out=", info.BytesOut)
	number(" tot-cmds=", commands)
	return line
}

// AppendRecency adds a last field to a session's line, if a proxy will choose among those of several shards. That drops it.
func (cl *Client) AppendRecency(line []byte, client *Client) []byte {
	if cl.session == nil || !cl.session.gathered || client.session == nil {
		return line
	}
	return strconv.AppendUint(append(line, RecencyField...), client.session.latest.Load(), 10)
}

// RecencyField is followed by the number of the session's last frame at that shard.
const RecencyField = " frame="

func appendAddr(line []byte, addr net.Addr) []byte {
	if tcp, isTCP := addr.(*net.TCPAddr); isTCP && tcp != nil && len(tcp.IP) > 0 {
		full := tcp.AddrPort()
		return netip.AddrPortFrom(full.Addr().Unmap(), full.Port()).AppendTo(line)
	}
	return append(line, fmt.Sprint(addr)...)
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
