package sentinel

import (
	"strings"
	"testing"
)

func TestUsersHaveOnlyTheirCommandsAndChannels(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, 1, strings.Fields("--user default off --user admin on >root +@all "+
		"--user app on >sesame +@connection -@dangerous +subscribe &+switch-master +sentinel|masters")...)
	c := q.connect(0)
	c.expect("PING", "-NOAUTH Authentication required.")
	c.expect("AUTH app root", "-WRONGPASS…")
	c.expect("AUTH app sesame", "+OK")
	c.expect("SENTINEL masters", "[]")
	c.expect("CLIENT INFO", "…user=app…")
	c.expect("SENTINEL failover main", "-NOPERM User app has no permissions to run the 'sentinel|failover' command")
	c.expect("CLIENT LIST", "-NOPERM …")
	c.expect("ACL SETUSER app +@all", "-NOPERM …")
	c.expect("ACL LIST", "-NOPERM …")
	c.expect("SHUTDOWN", "-NOPERM …")
	c.expect("SUBSCRIBE +sdown", "-NOPERM No permissions to access a channel")
	c.expect("SUBSCRIBE +switch-master", `["subscribe", …`)

	c = q.connect(0)
	c.expect("HELLO 2 AUTH admin root", "[…]")
	c.expect("SENTINEL failover main", "-ERR No such master with that name")
	c.expect("ACL WHOAMI", `"admin"`)
	c.expect("ACL SETUSER app off +nonsense", "-ERR Error in ACL SETUSER modifier '+nonsense'…")
	c.expect("ACL LIST", "…user app on …")
}
