package admin_test

import (
	"maps"
	"net"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// fieldNames holds pairs of a command and a name in its reply.
type fieldNames map[[2]string]bool

var (
	infoName = regexp.MustCompile(`(?m)^([^#:\r\n]+):`)
	// countedName matches the fields that come and go with the commands that have run.
	countedName = regexp.MustCompile(`^(cmdstat|errorstat|latency_percentiles_usec)_`)
	clientName  = regexp.MustCompile(`([a-z-]+)=`)
)

func ask(t *testing.T, conn *nodetest.Conn, command string) resp.Value {
	conn.Send(command)
	reply, err := conn.ReadValue()
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func namesOfFields(t *testing.T, conn *nodetest.Conn) fieldNames {
	conn.Do("HELLO 3")
	conn.Do("AUTH nobody wrong")
	conn.Do("HOTKEYS START METRICS 1 NET")
	names := fieldNames{}
	for command, name := range map[string]*regexp.Regexp{"INFO everything": infoName, "CLUSTER INFO": infoName, "CLIENT INFO": clientName} {
		for _, match := range name.FindAllStringSubmatch(strings.TrimPrefix(ask(t, conn, command).Text, "txt:"), -1) {
			if !countedName.MatchString(match[1]) {
				names[[2]string{command, match[1]}] = true
			}
		}
	}
	for _, command := range []string{"MEMORY STATS", "HELLO 3", "FUNCTION STATS", "CLIENT TRACKINGINFO", "ACL LOG 1", "HOTKEYS GET"} {
		reply := ask(t, conn, command)
		if reply.Type == '*' {
			reply = reply.Elements[0]
		}
		for pair := range slices.Chunk(reply.Elements, 2) {
			names[[2]string{command, pair[0].Text}] = true
		}
	}
	return names
}

// leftOutByManual returns the patterns in the manual's table.
func leftOutByManual(t *testing.T) (patterns []string) {
	text, err := os.ReadFile("../../../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(text), "| Why | Fields |\n")
	table, _, _ = strings.Cut(table, "\n\n")
	for row := range strings.SplitSeq(table, "\n") {
		for _, match := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(strings.Split(row, "|")[2], -1) {
			patterns = append(patterns, match[1])
		}
	}
	return patterns
}

// dialPair gives a master a key, and waits for that on its replica.
func dialPair(t *testing.T, masterAddr, replicaAddr string) (master, replica *nodetest.Conn) {
	master, replica = nodetest.Dial(t, masterAddr), nodetest.Dial(t, replicaAddr)
	master.Expect("SET k v", "+OK")
	replica.Await("DBSIZE", ":1")
	replica.Await("INFO replication", "...master_link_status:up...")
	return master, replica
}

func TestTheManualNamesEachOfThePeersFieldsThatIsLeftOut(t *testing.T) {
	t.Parallel()
	ofMasters, ofReplicas, ofClusters := fieldNames{}, fieldNames{}, fieldNames{}
	for _, peer := range []string{nodetest.Valkey, nodetest.Redis} {
		addr := nodetest.StartPeer(t, peer, "--appendonly", "yes", "--repl-diskless-sync-delay", "0")
		host, port, _ := net.SplitHostPort(addr)
		master, replica := dialPair(t, addr, nodetest.StartPeer(t, peer, "--appendonly", "yes", "--replicaof", host, port))
		masters := namesOfFields(t, master)
		maps.Copy(ofMasters, masters)
		maps.Copy(ofReplicas, namesOfFields(t, replica))
		clusters := namesOfFields(t, nodetest.Dial(t, nodetest.StartPeer(t, peer, "--cluster-enabled", "yes")))
		maps.DeleteFunc(clusters, func(name [2]string, _ bool) bool { return masters[name] })
		maps.Copy(ofClusters, clusters)
	}

	patterns, used := leftOutByManual(t), map[string]bool{}
	compare := func(role string, conn *nodetest.Conn, theirs ...fieldNames) {
		ours := namesOfFields(t, conn)
		for _, names := range theirs {
			for name := range names {
				i := slices.IndexFunc(patterns, func(pattern string) bool { matches, _ := path.Match(pattern, name[1]); return matches })
				if listed := i >= 0; listed == ours[name] {
					t.Errorf("%s: %q is in the reply: %v, and listed as left out: %v", role, name, ours[name], listed)
				} else if listed {
					used[patterns[i]] = true
				}
			}
		}
	}
	const files = "appendonly yes"
	alone := holdfasttest.Node(t, files).Addr()
	shard, cluster := holdfasttest.Shard(t, 1, files), holdfasttest.Cluster(t, 1, 1, files)
	for way, addrs := range map[string][2]string{
		"standalone": {alone, holdfasttest.Node(t, files, "replicaof "+strings.Replace(alone, ":", " ", 1)).Addr()},
		"shard":      {shard.Masters()[0], shard.ReplicasOf(shard.Masters()[0])[0]},
		"cluster":    {cluster.Masters()[0], cluster.ReplicasOf(cluster.Masters()[0])[0]},
	} {
		more := map[string]fieldNames{"cluster": ofClusters}[way]
		master, replica := dialPair(t, addrs[0], addrs[1])
		compare(way+" master", master, ofMasters, more)
		compare(way+" replica", replica, ofReplicas, more)
	}
	for _, pattern := range patterns {
		if !used[pattern] {
			t.Errorf("neither peer has a field %s", pattern)
		}
	}
}
