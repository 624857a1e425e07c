package dispatch

import "github.com/holdfast-kv/holdfast/internal/base/resp"

// NewSocketlessClient returns a client like a connection's, whose replies go nowhere else.
func (e *Engine) NewSocketlessClient(id int64, reply *resp.Writer) *Client {
	client := e.newClient(fromConnection, id, reply)
	client.Subscriber, client.profile.User, client.authenticated = e.Hub.NewSubscriber(nil), e.Users.Default(), true
	return client
}

// RunInLanes returns how many commands the lanes have applied.
func (a *Applier) RunInLanes() (commands int) {
	for i := 0; a.lanes != nil && i < laneCount; i++ {
		commands += int(a.lanes.all[i].client.commands.Load())
	}
	return commands
}
