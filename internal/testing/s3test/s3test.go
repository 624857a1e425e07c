// Package s3test runs a real S3 server, SeaweedFS, on loopback for a test.
package s3test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/holdfast-kv/holdfast/internal/cli/child"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

const (
	// Bucket is the one bucket that a Server starts with.
	Bucket = "holdfast"

	region   = "us-east-1"
	patience = time.Minute
)

// A Server takes only requests that are signed with its keys.
type Server struct {
	// Endpoint is http://127.0.0.1:PORT.
	Endpoint string
	// Client looks at the bucket, or harms it, behind the back of the code under test.
	Client *minio.Core

	id, secret string
	prefixes   atomic.Int64
}

// Start runs a server until the test ends, or skips the test if weed is not on PATH.
func Start(t testing.TB) *Server {
	t.Helper()
	weed, err := exec.LookPath("weed")
	if err != nil {
		t.Skip("needs weed, the S3 server of SeaweedFS, on PATH")
	}
	// Each part also listens 10,000 ports higher, which freeport keeps free as well.
	first := freeport.BlockFor(t, 4)
	master, volume, filer, gateway := loopback(first), loopback(first+1), loopback(first+2), loopback(first+3)
	s := &Server{Endpoint: "http://" + gateway, id: rand.Text(), secret: rand.Text()}

	// One process for all parts would sleep for two seconds between them. So would a part that
	// found the one before it absent.
	dir := t.TempDir()
	makeVolume(t, dir)
	start := func(part string, port int, flags ...string) (await func()) {
		// It gets no other variables, and so no proxy and none of the user's keys or settings.
		argv := append([]string{"env", "-i", "HOME=" + dir, "TMPDIR=" + dir, "GOGC=400",
			"AWS_ACCESS_KEY_ID=" + s.id, "AWS_SECRET_ACCESS_KEY=" + s.secret,
			"/bin/sh", "-c", `cd "$HOME" && exec "$@"`, "sh",
			weed, "-logtostderr", part, "-ip.bind=127.0.0.1", fmt.Sprint("-port=", port)}, flags...)
		return run(t, argv, filepath.Join(dir, part+".log"), port)
	}
	start("master", first, "-ip=127.0.0.1", "-mdir=.", "-peers=none", "-telemetry=false")()
	awaitVolume := start("volume", first+1, "-ip=127.0.0.1", "-dir=.", "-master="+master, "-publicUrl="+volume, "-max=4", "-minFreeSpace=0")
	start("filer", first+2, "-ip=127.0.0.1", "-master="+master, "-localSocket=filer.sock")()
	start("s3", first+3, "-filer="+filer, "-localSocket=s3.sock", "-port.iceberg=0", "-iam=false")()
	awaitVolume()

	wait.Within(t, patience, "the master to hear of the volume", func() bool {
		reply, err := http.Get("http://" + master + "/dir/lookup?volumeId=0&collection=" + Bucket)
		return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
	})
	s.Client, err = minio.NewCore(gateway, &minio.Options{Creds: credentials.NewStaticV4(s.id, s.secret, ""), Region: region})
	if err == nil {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		err = s.Client.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{})
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// makeVolume gives the bucket an empty volume with the number 0. A master that knows of any higher
// number takes no write in its first 15 seconds, in which it waits for more volumes to report.
func makeVolume(t testing.TB, dir string) {
	superblock := []byte{3, 0, 0, 0, 0, 0, 0, 0} // Version 3, with no copies and no time to live.
	name := filepath.Join(dir, Bucket+"_0")
	if err := errors.Join(os.WriteFile(name+".dat", superblock, 0o600), os.WriteFile(name+".idx", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
}

// run starts a process, and returns a function that waits for both of its ports.
func run(t testing.TB, argv []string, logPath string, port int) (await func()) {
	process, err := child.Start(argv, logPath)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		process.Signal(syscall.SIGKILL)
		<-process.Exited()
	})
	return func() {
		deadline := time.After(patience)
		for !listens(port) || !listens(port+10_000) {
			select {
			case <-time.After(5 * time.Millisecond):
				continue
			case <-process.Exited():
			case <-deadline:
			}
			log, _ := os.ReadFile(logPath)
			t.Fatalf("weed did not start:\n%s", log)
		}
	}
}

func listens(port int) bool {
	conn, err := net.Dial("tcp", loopback(port))
	return err == nil && conn.Close() == nil
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// Address returns a new, empty destination each time.
func (s *Server) Address() string {
	return fmt.Sprintf("s3://%s/test/%d", Bucket, s.prefixes.Add(1))
}

// Env returns the variables that lead a client to this server and to no other. For a child process,
// append them to its environment.
func (s *Server) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + s.Endpoint, "AWS_ENDPOINT_URL_S3=" + s.Endpoint, "AWS_REGION=" + region,
		"AWS_ACCESS_KEY_ID=" + s.id, "AWS_SECRET_ACCESS_KEY=" + s.secret,
		"AWS_SESSION_TOKEN=", "AWS_PROFILE=", "AWS_CA_BUNDLE=", "AWS_EC2_METADATA_DISABLED=true",
	}
}

// Getenv looks in Env. It is for destination.OpenWith, in tests that run in parallel.
func (s *Server) Getenv(name string) string {
	for _, variable := range s.Env() {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}
