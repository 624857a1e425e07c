package admin

import (
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// builtFrom returns the commit, or Redis's zeros for a program that was built outside git.
var builtFrom = sync.OnceValues(func() (commit string, modified bool) {
	commit = "00000000"
	if build, known := debug.ReadBuildInfo(); known {
		for _, setting := range build.Settings {
			switch setting.Key {
			case "vcs.revision":
				commit = fmt.Sprintf("%.8s", setting.Value)
			case "vcs.modified":
				modified = setting.Value == "true"
			}
		}
	}
	return commit, modified
})

var processID = sync.OnceValue(os.Getpid)

var executable = sync.OnceValue(func() string {
	path, _ := os.Executable() // Empty if unknown.
	return path
})

// pollingAPI names what Go's runtime waits for sockets with.
func pollingAPI() string {
	if runtime.GOOS == "linux" {
		return "epoll"
	}
	return "kqueue"
}

// describeListeners numbers the kinds of listener as Redis does.
func (h *host) describeListeners(info *Info) {
	for number, kind := range []string{"tcp", "unix", "tls"} {
		var binds []string
		port := ""
		for _, address := range h.Server.Listening(kind == "tls") {
			switch tcp, isTCP := address.(*net.TCPAddr); {
			case isTCP && kind != "unix":
				binds, port = append(binds, tcp.IP.String()), ",port="+strconv.Itoa(tcp.Port)
			case !isTCP && kind == "unix":
				binds = append(binds, address.String())
			}
		}
		if len(binds) > 0 {
			info.Add("listener"+strconv.Itoa(number), "name="+kind+",bind="+strings.Join(binds, ",bind=")+port)
		}
	}
}

func (h *host) tlsInfo(_ *Call, info *Info) {
	describe := func(role string, certificate *x509.Certificate) {
		serial, left := "none", time.Duration(0)
		if certificate != nil {
			serial, left = fmt.Sprintf("%X", certificate.SerialNumber.Bytes()), max(time.Until(certificate.NotAfter), 0)
		}
		info.Add("tls_"+role+"_cert_serial", serial)
		info.Add("tls_"+role+"_cert_expires_in_seconds", wholeSeconds(left))
	}
	set := h.Server.Credentials()
	describe("server", set.Server)
	describe("client", set.Client)
	describe("ca", set.Authority)
}

func cpuInfo(_ *Call, info *Info) {
	describe := func(whose int, suffix string) {
		var usage unix.Rusage
		_ = unix.Getrusage(whose, &usage) // It fails only for bad arguments.
		add := func(name string, spent unix.Timeval) {
			info.write(name)
			info.write(suffix)
			info.writeFixed(":", time.Duration(spent.Nano()).Seconds(), 6)
			info.write("\r\n")
		}
		add("used_cpu_sys", usage.Stime)
		add("used_cpu_user", usage.Utime)
	}
	describe(unix.RUSAGE_SELF, "")
	describe(unix.RUSAGE_CHILDREN, "_children")
}
