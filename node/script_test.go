package node_test

import "testing"

const (
	returnsOne = "e0e1f9fabfc9d4800c877a703b823ac0578ff8db"
	loadsTwo   = `FUNCTION LOAD "#!lua name=l\nredis.register_function{function_name='two', flags={'no-writes'}, callback=function() return 2 end}"`
)

func loadScripts(master *process) {
	master.expect(`SCRIPT LOAD "return 1"`, `"`+returnsOne+`"`)
	master.expect(loadsTwo, `"l"`)
}

func expectScripts(p *process) {
	p.expect("EVALSHA "+returnsOne+" 0", ":1")
	p.expect("FCALL two 0", ":2")
}

func TestWhatIsLoadedOnceReachesEveryReplica(t *testing.T) {
	master, early, late := startNode(t), startNode(t), startNode(t)
	early.follow(master)
	loadScripts(master)
	early.awaitLogOf(master)
	expectScripts(early)

	late.expect("EVALSHA "+returnsOne+" 0", "-NOSCRIPT")
	late.expect(`FUNCTION LOAD "#!lua name=stale\nredis.register_function('old', function() end)"`, `"stale"`)
	late.follow(master)
	expectScripts(late)
	late.expect("FUNCTION LIST LIBRARYNAME stale", "[]")
	late.expect("REPLICAOF NO ONE", "+OK")
	expectScripts(late)

	master.expect("SCRIPT FLUSH", "+OK")
	early.awaitLogOf(master)
	early.expect("EVALSHA "+returnsOne+" 0", "-NOSCRIPT")
}

func TestScriptsSurviveAFailover(t *testing.T) {
	g := startGroup(t, 3000)
	master, replica := g.addNode(), g.addNode()
	g.create([]*process{master, replica})
	loadScripts(master)
	g.failOver(master)
	replica.awaitInfo("role", "master")
	expectScripts(replica)
}

func TestScriptsSurviveARestart(t *testing.T) {
	node := startNode(t, "--save", "3600 1", "--appendonly", "no")
	loadScripts(node)
	node.mustStop()
	node.start()
	node.awaitInfo("loading", "0")
	expectScripts(node)
}

func TestOnlyShutdownWithoutSavingEndsAScriptThatHasWritten(t *testing.T) {
	master, replica := startNode(t, "--busy-reply-threshold", "5"), startNode(t)
	replica.follow(master)
	master.connect().send(`EVAL "redis.call('set', 'k', 'half') while true do end" 0`)
	master.await("PING", "-BUSY")
	master.expect("SHUTDOWN", "-BUSY")
	c := master.connect()
	c.send("SHUTDOWN NOSAVE")
	c.expect("", "-closed")
	replica.awaitInfo("master_link_status", "down")
	replica.expect("GET k", "nil")
}
