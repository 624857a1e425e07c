package dispatch

import "errors"

// refuseWrite is WriteRefusal for a client that has tried one. If it did so on a former master
// it has the wrong address, and some clients ask the sentinels again only when they are closed.
func (cl *Client) refuseWrite(state *State) error {
	err := cl.engine.WriteRefusal(state)
	if cl.session != nil {
		cl.session.writeRefused = state.HasReplicas && cl.call.script != nil
	}
	if state.WasMaster && errors.Is(err, ErrReadOnly) && !cl.profile.ReadsReplica {
		cl.misdirected = true
	}
	return err
}

// sendAway lets a pipeline or a transaction end first, lest its rest be sent elsewhere alone.
func (cl *Client) sendAway() {
	if cl.batch.next == len(cl.batch.plans) && !cl.profile.InMulti {
		cl.Conn.CloseAfterReply()
	}
}
