package server_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/testing/certtest"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

func startTLS(t *testing.T, flags ...string) (*nodetest.Node, certtest.Files) {
	files := certtest.New(t)
	return nodetest.Start(t, append(append(files.Flags(), "--port", "0", "--tls-port", fmt.Sprint(freeport.For(t))), flags...)...), files
}

// ping returns the name in the server's certificate.
func ping(addr string, config *tls.Config) (string, error) {
	conn, err := tls.Dial("tcp", addr, config)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	fmt.Fprint(conn, "PING\r\n")
	_, err = io.ReadFull(conn, make([]byte, len("+PONG\r\n")))
	return conn.ConnectionState().PeerCertificates[0].Subject.CommonName, err
}

func TestTLSDeliversEveryByteToAClientThatReadsLate(t *testing.T) {
	node, files := startTLS(t)
	conn, random := nodetest.DialTLS(t, node.Addr, files.Client()), rand.New(rand.NewPCG(1, 2))
	for round := range 4 {
		// Each round fills the socket at another place in a record.
		var want strings.Builder
		for want.Len() < 6<<20 {
			text := strings.Repeat(string(rune('a'+random.IntN(26))), random.IntN(1<<(14+2*round)))
			conn.SendWords([]string{"ECHO", text})
			fmt.Fprintf(&want, "$%d\r\n%s\r\n", len(text), text)
		}
		got := make([]byte, want.Len())
		if _, err := io.ReadFull(conn, got); err != nil || string(got) != want.String() {
			t.Fatalf("round %d: the replies differ (%v)", round, err)
		}
	}
	conn.Send("QUIT")
	if rest, err := io.ReadAll(conn); string(rest) != "+OK\r\n" || err != nil {
		t.Errorf("at the end came %q, %v", rest, err)
	}
}

func TestTLSClientsBlockAndSubscribe(t *testing.T) {
	node, files := startTLS(t)
	dial := func() *nodetest.Conn { return nodetest.DialTLS(t, node.Addr, files.Client()) }
	blocked, leaving, subscribed, other := dial(), dial(), dial(), dial()
	subscribed.Do("SUBSCRIBE c")
	leaving.Send("BLPOP k 0")
	blocked.Send("BLPOP k 0", "PING")
	other.Await("INFO clients", `...blocked_clients:2\r...`)
	leaving.Close()
	other.Await("INFO clients", `...blocked_clients:1\r...`)
	other.Expect("RPUSH k v", ":1")
	other.Expect("PUBLISH c m", ":1")
	blocked.Expect("", `["k", "v"]`)
	blocked.Expect("", "+PONG")
	blocked.Expect("LLEN k", ":0")
	subscribed.Expect("", `["message", "c", "m"]`)
}

func TestTLSAuthClientsDecidesWhoGetsIn(t *testing.T) {
	node, files := startTLS(t)
	admin := nodetest.DialTLS(t, node.Addr, files.Client())
	anonymous, foreign := files.Client(), certtest.New(t).Client()
	anonymous.GetClientCertificate, foreign.RootCAs = nil, anonymous.RootCAs
	for mode, want := range map[string][3]bool{"yes": {true, false, false}, "optional": {true, true, false}, "no": {true, true, true}} {
		admin.Expect("CONFIG SET tls-auth-clients "+mode, "+OK")
		for i, config := range []*tls.Config{files.Client(), anonymous, foreign} {
			if _, err := ping(node.Addr, config); (err == nil) != want[i] {
				t.Errorf("with %s, client %d got %v", mode, i, err)
			}
		}
	}
	nodetest.Dial(t, node.Addr).Expect("PING", nodetest.Closed)
}

func TestTLSProtocolsBoundTheVersion(t *testing.T) {
	node, files := startTLS(t)
	admin := nodetest.DialTLS(t, node.Addr, files.Client())
	for setting, want := range map[string][3]bool{`""`: {false, true, true}, "tlsv1.3": {false, false, true}, `"TLSv1.1 TLSv1.2"`: {true, true, false}} {
		admin.Expect("CONFIG SET tls-protocols "+setting, "+OK")
		for i, version := range []uint16{tls.VersionTLS11, tls.VersionTLS12, tls.VersionTLS13} {
			config := files.Client()
			config.MinVersion, config.MaxVersion = version, version
			if _, err := ping(node.Addr, config); (err == nil) != want[i] {
				t.Errorf("with %s, %s got %v", setting, tls.VersionName(version), err)
			}
		}
	}
	admin.Expect("CONFIG SET tls-protocols SSLv3", "-ERR CONFIG SET failed ...")
}

func TestACertificateCanNameItsUser(t *testing.T) {
	node, files := startTLS(t, "--tls-auth-clients-user", "CN", "--requirepass", "p", "--user", "app", "on", "+acl|whoami", "--user", "gone", "off", "+@all")
	for name, want := range map[string]string{"app": `"app"`, "gone": "-NOAUTH ...", "unknown": "-NOAUTH ..."} {
		nodetest.DialTLS(t, node.Addr, files.Another(name).Client()).Expect("ACL WHOAMI", want)
	}
}

func TestCertificatesChangeOnTheFly(t *testing.T) {
	node, files := startTLS(t, "--tls-auto-reload-interval", "0")
	admin, client := nodetest.DialTLS(t, node.Addr, files.Client()), files.Client()
	shown := func() string {
		name, err := ping(node.Addr, client)
		if err != nil {
			t.Fatal(err)
		}
		return name
	}
	second := files.Another("second")
	admin.Expect("CONFIG SET tls-cert-file "+second.Cert, "-ERR CONFIG SET failed ...private key does not match...")
	admin.Expect("CONFIG SET tls-cert-file "+second.Cert+" tls-key-file "+second.Key, "+OK")
	if second.Renew("third"); shown() != "second" {
		t.Error("CONFIG SET did not change the certificate")
	}
	if admin.Expect("CONFIG SET tls-cert-file "+second.Cert, "+OK"); shown() != "third" {
		t.Error("naming the same file did not read it again")
	}

	admin.Expect("CONFIG SET tls-auto-reload-interval 1", "+OK")
	fourth := files.Another("fourth")
	if err := os.Rename(fourth.Cert, second.Cert); err != nil {
		t.Fatal(err)
	}
	// Half a pair changes nothing, and spoils nothing else.
	if admin.Expect("CONFIG SET timeout 100", "+OK"); shown() != "third" {
		t.Error("a certificate is in use without its key")
	}
	if err := os.Rename(fourth.Key, second.Key); err != nil {
		t.Fatal(err)
	}
	for start := time.Now(); shown() != "fourth"; time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			t.Fatal("the replaced files were not read")
		}
	}
	admin.Expect("PING", "+PONG")
}

func TestATLSClientPastMaxclientsIsTold(t *testing.T) {
	node, files := startTLS(t, "--maxclients", "1")
	nodetest.DialTLS(t, node.Addr, files.Client()).Expect("PING", "+PONG")
	nodetest.DialTLS(t, node.Addr, files.Client()).Expect("", "-ERR max number of clients reached")
}

func TestASilentHandshakeEndsAtAuthTimeout(t *testing.T) {
	t.Parallel()
	node, _ := startTLS(t, "--auth-timeout", "1")
	socket, err := net.Dial("tcp", node.Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	_ = socket.SetReadDeadline(time.Now().Add(30 * time.Second))
	if _, err := io.ReadAll(socket); err != nil {
		t.Error(err)
	}
}
