package forward_test

import (
	"crypto/sha1"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// onPatientCluster is for attempts that take long on a busy machine.
func onPatientCluster(t *testing.T, settings ...string) stage {
	t.Parallel()
	g := holdfasttest.Cluster(t, 2, 0, append(settings, "down-after-milliseconds 20000")...)
	return stage{g, t, g.Proxy()}
}

func TestAValueJustBelowTheLimitGoesToEitherShard(t *testing.T) {
	converse(onPatientCluster(t).dial(), `
		EVAL "return redis.call('set', KEYS[1], string.rep('x', 31000000))" 1 b => +OK
		RENAME b a => +OK
		RENAME a b => +OK
		STRLEN b => :31000000
		EXISTS a => :0`)
}

func TestAProxyBuildsNoResultOrRepliesPastTheLimit(t *testing.T) {
	c := onPatientCluster(t).dial()
	pipeline(c, `
		MULTI => +OK
		SETBIT a 4294967295 1 => +QUEUED
		BITOP NOT b a => +QUEUED
		EXEC => -ERR ...more than 32 MB...
		DBSIZE => :0
		EVAL "return redis.call('set', KEYS[1], string.rep('x', 1000000))" 1 a => +OK
		MULTI => +OK`+strings.Repeat("\nGET a => +QUEUED", 1000)+`
		RENAME a b => +QUEUED
		EXEC => -ERR ...more than 32 MB...
		EXISTS a => :1`)
}

func TestTheSourcesOfScriptsCountTowardAShare(t *testing.T) {
	c, source := onPatientCluster(t).dial(), "return 1 --"+strings.Repeat("x", 1<<20)
	c.Expect(`SCRIPT LOAD "`+source+`"`, `"..."`)
	call := fmt.Sprintf("\nEVALSHA %x 1 b => +QUEUED", sha1.Sum([]byte(source)))
	pipeline(c, "MULTI => +OK"+strings.Repeat(call, 300)+"\nSET a 1 => +QUEUED \n EXEC => -EXECABORT ...256 MB... \n DBSIZE => :0")
}

func TestAFullShardTakesNothingFromAnotherOrFromAScript(t *testing.T) {
	s := onCluster(t, 0)
	c := s.dial()
	for _, keys := range []*strings.Replacer{strings.NewReplacer("FULL", "d", "FREE", "b"), strings.NewReplacer("FULL", "b", "FREE", "d")} {
		full := s.direct(keys.Replace("FULL"))
		converse(c, keys.Replace("FLUSHALL => +OK \n SADD FREE x => :1 \n SADD {FULL}2 y => :1"))
		full.Expect("CONFIG SET maxmemory 1", "+OK")
		converse(c, keys.Replace(`
			RENAME FREE FULL => -OOM ...
			SMOVE FREE FULL x => -OOM ...
			MULTI => +OK
			DEL FREE => +QUEUED
			EVAL "return redis.call('set', KEYS[1], 1)" 1 FULL => +QUEUED
			EXEC => -EXECABORT ...OOM ...
			EXISTS FULL => :0
			SMOVE {FULL}2 FREE y => :1
			SCARD FREE => :2`))
		full.Expect("CONFIG SET maxmemory 0", "+OK")
	}
}

func TestAMoveOntoAnExpiredKeyKeepsItsElementDuringAnImport(t *testing.T) {
	c := onCluster(t, 0).dial()
	c.Expect("CONFIG SET import-mode yes", "+OK")
	for _, keys := range []*strings.Replacer{strings.NewReplacer("FROM", "a", "TO", "b"), strings.NewReplacer("FROM", "b", "TO", "a")} {
		converse(c, keys.Replace("FLUSHALL => +OK \n RPUSH FROM job => :1 \n RPUSH TO stale => :1 \n PEXPIRE TO 1 => :1"))
		c.Await(keys.Replace("EXISTS TO"), ":0")
		converse(c, keys.Replace(`LMOVE FROM TO LEFT LEFT => "job" `+"\n"+` LRANGE TO 0 -1 => ["job"]`))
	}
}

func TestAKeyThatExpiresInAPipelineHasItsEvent(t *testing.T) {
	s := onPatientCluster(t, "enable-debug-command yes", "notify-keyspace-events Exm")
	c, listener := s.dial(), s.dial()
	listener.Expect("PSUBSCRIBE __keyevent@0__:*", `["psubscribe"...`)
	converse(c, "DEBUG SET-ACTIVE-EXPIRE 0 => +OK \n SET c 1 PX 1 => +OK \n DEBUG SLEEP 0.005 => +OK")
	pipeline(c, "SET a 1 => +OK \n GET c => nil \n SET d 1 => +OK \n SET b 1 => +OK \n SET a 2 => +OK \n PUBLISH __keyevent@0__:end x => :1")
	for _, event := range []string{"expired", "keymiss", "end"} {
		listener.Expect("", `["pmessage", "...", "__keyevent@0__:`+event+`", "..."]`)
	}
}

func TestAScriptThatLeavesItsSlotStopsAtAReservedKey(t *testing.T) {
	s := onPatientCluster(t, "busy-reply-threshold 60000")
	// Only a script without a shebang may leave its slot unannounced.
	// ACL LOG shows that it runs, and a subscription lets it go on.
	const script = `EVAL "if ARGV[1] then redis.pcall('echo', '') while redis.call('pubsub', 'numpat') == 0 do end end ` +
		`return ARGV[2] and redis.call('lpop', ARGV[2])" 1 `
	mover, roamer, home := s.dial(), s.direct("b"), s.direct("a")
	converse(mover, "ACL SETUSER default -echo => +OK \n RPUSH b job => :1 \n LMOVE a b LEFT LEFT => nil")
	converse(roamer, script+"c => nil \n"+script+"c => nil")
	atSource, atHome := s.direct("b"), s.direct("a")
	for _, start := range []struct {
		runner, watcher *nodetest.Conn
		args            string
	}{{roamer, atSource, "c waits b"}, {home, atHome, "d waits"}} {
		start.runner.Send(script + start.args)
		start.watcher.Await("ACL LOG", "...echo...")
	}
	mover.Send("LMOVE b a LEFT LEFT")
	atSource.Await("INFO stats", `...holdfast_reservations:1\r...`)
	atSource.Do("PSUBSCRIBE go")
	roamer.Expect("", "-TRYAGAIN ...has reserved...")
	atHome.Do("PSUBSCRIBE go")
	mover.Expect("", `"job"`)
}

func TestClientListShowsTheLastCommandOnAnyShard(t *testing.T) {
	s := onCluster(t, 0)
	c, observer := s.dial(), s.dial()
	c.Expect("CLIENT SETNAME subject", "+OK")
	for _, command := range []string{"get a", "strlen b", "exists a", "llen b"} {
		c.Do(command)
		lines := strings.Split(observer.Do("CLIENT LIST"), `\n`)
		line := lines[slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "name=subject") })]
		if !strings.Contains(line, " cmd="+strings.Fields(command)[0]+" ") || strings.Contains(line, "frame") {
			t.Errorf("after %s: %s", command, line)
		}
	}
}
