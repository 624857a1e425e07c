package workload

import "github.com/holdfast-kv/holdfast/cluster-test/history"

func read(c *client) history.Op { return c.do(history.Read, "", nil, command{"GET", c.key}) }

func keepReading(c *client) { read(c) }

func swap(c *client) history.Op {
	value := c.unique()
	return c.do(history.Swap, value, nil, command{"SET", c.key, value, "GET"})
}

func busyRegister() object {
	use := func(c *client) {
		switch c.random.IntN(5) {
		case 0:
			value := c.unique()
			c.do(history.Write, value, nil, command{"SET", c.key, value})
		case 1:
			swap(c)
		case 2:
			c.do(history.Delete, "", nil, command{"GETDEL", c.key})
		default:
			read(c)
		}
	}
	return object{workload: history.Register, roaming: []step{use, use}, loyal: []step{keepReading}, final: read}
}

// quietRegister is written once on each master, by a client that keeps looking for a new one.
// A master that is cut off thus has no write of it to hold reads behind, and only its lease
// keeps it from answering the loyal reader with the old value.
func quietRegister() object {
	written := map[string]bool{}
	seek := func(c *client) {
		op := read(c)
		if op.Outcome != history.Done {
			return
		}
		if !written[op.Node] {
			written[op.Node] = swap(c).Outcome == history.Done
		}
		c.master = ""
	}
	return object{workload: history.Register, roaming: []step{seek}, loyal: []step{keepReading}, final: read}
}

// lingeringRegister is deleted about twice a second. A key that is deleted sooner is made afresh
// on the target of an open slot, before MIGRATE has met it.
func lingeringRegister() object {
	use := func(c *client) {
		switch op := read(c); {
		case op.Outcome != history.Done:
		case op.Value == "":
			swap(c)
		case c.random.IntN(12) == 0:
			c.do(history.Delete, "", nil, command{"GETDEL", c.key})
		}
	}
	return object{workload: history.Register, roaming: []step{use}, final: read}
}

func counter() object {
	use := func(c *client) {
		if c.random.IntN(2) == 0 {
			read(c)
		} else {
			c.do(history.Increment, "", nil, command{"INCR", c.key})
		}
	}
	return object{workload: history.Counter, roaming: []step{use}, loyal: []step{use}, final: read}
}

const releaseScript = `if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0`

func lock() object {
	return object{workload: history.Lock, roaming: []step{contend(), contend()}, loyal: []step{contend()}, final: read}
}

// contend learns of a grant whose reply was lost from the next try, which names the holder.
func contend() step {
	var owner string
	var holds bool
	return func(c *client) {
		if owner == "" {
			owner = c.unique()
		}
		if holds {
			holds = c.do(history.Release, owner, nil, c.eval(releaseScript, 1, c.key, owner)).Outcome == history.Refused
			return
		}
		op := c.do(history.Acquire, owner, nil, command{"SET", c.key, owner, "NX", "GET"})
		holds = op.Outcome == history.Done && (op.Value == "" || op.Value == owner)
	}
}
