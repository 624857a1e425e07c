package destination

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/testing/s3test"
)

// variables names a server and keys outright, so that the client looks nowhere else. Pairs of a name
// and a value change that.
func variables(endpoint string, pairs ...string) func(string) string {
	all := map[string]string{"AWS_ENDPOINT_URL": endpoint, "AWS_DEFAULT_REGION": "mars-1", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "hush"}
	for i := 0; i < len(pairs); i += 2 {
		all[pairs[i]] = pairs[i+1]
	}
	return func(name string) string { return all[name] }
}

func mock(t *testing.T, handle http.HandlerFunc) *bucket {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return must(OpenWith("s3://bucket/prefix", variables(server.URL))).(*bucket)
}

// eachCall runs all kinds of call side by side, and returns their errors.
func eachCall(t *testing.T, store Store) []error {
	errs := make([]error, 5)
	var calling sync.WaitGroup
	calling.Go(func() { errs[0] = store.Create(t.Context(), "x", []byte("x")) })
	calling.Go(func() { errs[1] = store.Upload(t.Context(), "x", bytes.NewReader(make([]byte, partSize(1)-1))) })
	calling.Go(func() { _, errs[2] = read(store, "x", 0, ToEnd) })
	calling.Go(func() { _, errs[3] = list(t.Context(), store, "x", "") })
	calling.Go(func() { errs[4] = store.Delete(t.Context(), "x") })
	calling.Wait()
	return errs
}

func testRefusals(t *testing.T, server *s3test.Server) {
	store := must(OpenWith(server.Address(), variables(server.Endpoint, "AWS_ACCESS_KEY_ID", server.Getenv("AWS_ACCESS_KEY_ID"))))
	for _, err := range eachCall(t, store) {
		wantError(t, err, nil, store.Path("x"), "refuses the keys")
	}
	// This server makes a bucket when its owner writes to one, so only reads can miss it.
	store = must(OpenWith("s3://absent", server.Getenv))
	_, readErr := read(store, "x", 0, ToEnd)
	_, listErr := list(t.Context(), store, "x", "")
	for _, err := range []error{readErr, listErr} {
		if wantError(t, err, nil, "s3://absent/x", "no bucket named absent"); errors.Is(err, fs.ErrNotExist) {
			t.Error("a missing bucket passes for a missing object")
		}
	}
}

func TestBadAddressesAreRefusedWithoutShowingKeys(t *testing.T) {
	t.Parallel()
	const endpoint = "http://127.0.0.1:1" // Opening calls no server.
	for address, want := range map[string]string{
		"": "empty", "gs://id:hush@bucket": "cannot start with gs://", "s3:/bucket": "two slashes", "s3://": "s3://bucket/prefix",
		"s3://id:hush@bucket/a": "takes no keys", "s3://id:hush/x@bucket": "takes no keys", "s3://bucket/a?secret=hush": "no options",
		"s3://host:9000/bucket": "AWS_ENDPOINT_URL", "s3://bucket/a/../b": "prefix",
	} {
		_, err := OpenWith(address, variables(endpoint))
		if wantError(t, err, nil, want); strings.Contains(err.Error(), "hush") {
			t.Errorf("%q shows a key", err)
		}
	}
	for _, pair := range [][]string{{"AWS_ENDPOINT_URL_S3", "http://id:hush@127.0.0.1:1"}, {"AWS_ENDPOINT_URL", "127.0.0.1:1"},
		{"AWS_ACCESS_KEY_ID", ""}, {"AWS_CA_BUNDLE", os.DevNull}} {
		_, err := OpenWith("s3://bucket", variables(endpoint, pair...))
		if wantError(t, err, nil, pair[0]); strings.Contains(err.Error(), "hush") {
			t.Errorf("%q shows a key", err)
		}
	}
	if got := must(OpenWith("S3://bucket/a/b/", variables(endpoint))).Path("c"); got != "s3://bucket/a/b/c" {
		t.Errorf("the path is %s", got)
	}
}

func TestKeysAndTrustComeFromTheStandardPlaces(t *testing.T) {
	var signed atomic.Value
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		signed.Store(r.Header.Get("X-Amz-Security-Token") + " " + r.Header.Get("Authorization"))
	}))
	defer server.Close()
	bundle, shared := filepath.Join(t.TempDir(), "ca.pem"), filepath.Join(t.TempDir(), "credentials")
	check(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", shared)
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_PROFILE", "")
	upload := func(pairs ...string) error {
		getenv := variables(server.URL, append(pairs, "AWS_CA_BUNDLE", bundle)...)
		return must(OpenWith("s3://bucket", getenv)).Upload(t.Context(), "x", strings.NewReader("x"))
	}
	wantSigned := func(start, region string) {
		t.Helper()
		if got := signed.Load().(string); !strings.HasPrefix(got, start) || !strings.Contains(got, region) {
			t.Errorf("signed with %s", got)
		}
	}
	check(t, upload("AWS_SESSION_TOKEN", "token", "AWS_REGION", "venus-2"))
	wantSigned("token AWS4-HMAC-SHA256 Credential=id/", "/venus-2/")

	noKeys := []string{"AWS_ACCESS_KEY_ID", "", "AWS_SECRET_ACCESS_KEY", ""}
	check(t, os.WriteFile(shared, []byte("\ufeff[work]\r\naws_access_key_id = filed\r\naws_secret_access_key = hush\r\n"), 0o600))
	check(t, upload(append(noKeys, "AWS_PROFILE", "work")...))
	wantSigned(" AWS4-HMAC-SHA256 Credential=filed/", "/mars-1/")
	wantError(t, upload(noKeys...), errNoKeys, `"default"`)

	check(t, os.WriteFile(shared, []byte("[work]\naws_secret_access_key hush\n"), 0o600))
	err := upload(append(noKeys, "AWS_PROFILE", "work")...)
	if wantError(t, err, errNoKeys, `"work"`); strings.Contains(err.Error(), "hush") {
		t.Errorf("%q shows a key", err)
	}
}

func TestNoCallWaitsForEverForAStalledServer(t *testing.T) {
	t.Parallel()
	released := make(chan struct{})
	defer close(released)
	store := mock(t, func(http.ResponseWriter, *http.Request) { <-released })
	store.patience = 50 * time.Millisecond
	for _, err := range eachCall(t, store) {
		wantError(t, err, nil, "s3://bucket/prefix/x", "stalled")
	}
}

func TestAServerThatHangsUpIsUnreachable(t *testing.T) {
	t.Parallel()
	for _, err := range eachCall(t, mock(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })) {
		wantError(t, err, nil, "s3://bucket/prefix/x", "cannot reach 127.0.0.1:")
	}
}

func describe(w http.ResponseWriter, version string) {
	w.Header().Set("ETag", version)
	w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
}

func TestCreateOutlastsConflictsAndKnowsItsOwnObject(t *testing.T) {
	t.Parallel()
	var puts atomic.Int32
	var creator atomic.Value
	store := mock(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodHead {
			describe(w, "1")
			w.Header().Set("X-Amz-Meta-"+creatorField, creator.Load().(string))
			return
		}
		switch puts.Add(1) {
		case 1, 2:
			w.WriteHeader(http.StatusConflict)
		case 3:
			creator.Store(r.Header.Get("X-Amz-Meta-" + creatorField))
			panic(http.ErrAbortHandler)
		default:
			w.WriteHeader(http.StatusPreconditionFailed)
		}
	})
	check(t, store.Create(t.Context(), "x", []byte("same")))
	wantError(t, store.Create(t.Context(), "x", []byte("same")), fs.ErrExist)
}

func TestCreateRefusesAServerThatPassesOverItsCondition(t *testing.T) {
	t.Parallel()
	wantError(t, mock(t, func(http.ResponseWriter, *http.Request) {}).Create(t.Context(), "x", nil), errNoExclusion)
}

func TestADownloadGoesOnWhereItBroke(t *testing.T) {
	t.Parallel()
	const content = "0123456789"
	store := mock(t, func(w http.ResponseWriter, r *http.Request) {
		from := 0
		_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &from)
		if describe(w, "1"); strings.HasSuffix(r.URL.Path, "replaced") {
			describe(w, fmt.Sprint(from))
		}
		w.Header().Set("Content-Length", fmt.Sprint(len(content)-from))
		if !strings.HasSuffix(r.URL.Path, "whole") {
			w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-9/10", from))
		}
		if !strings.HasSuffix(r.URL.Path, "barren") {
			_, _ = io.WriteString(w, content[from:from+1])
		}
	})
	if got := must(read(store, "x", 0, ToEnd)); got != content {
		t.Errorf("read %q", got)
	}
	for name, want := range map[string]string{"replaced": "was replaced", "whole": "another part", "barren": "keeps breaking"} {
		_, err := read(store, name, 0, ToEnd)
		wantError(t, err, nil, store.Path(name), want)
	}
}

func TestAFailedUploadIsAbortedAndSoAreOldOnes(t *testing.T) {
	t.Parallel()
	aborted := make(chan string, 10)
	store := mock(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.Method {
		case http.MethodGet:
			const upload = "<Upload><Key>prefix/a/x</Key><UploadId>%s</UploadId><Initiated>%s</Initiated></Upload>"
			fmt.Fprintf(w, "<ListMultipartUploadsResult>"+upload+upload+"</ListMultipartUploadsResult>",
				"old", time.Now().Add(-2*orphanedAfter).Format(time.RFC3339), "recent", time.Now().Format(time.RFC3339))
		case http.MethodPost:
			fmt.Fprint(w, "<InitiateMultipartUploadResult><UploadId>own</UploadId></InitiateMultipartUploadResult>")
		case http.MethodPut:
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(http.StatusForbidden)
		case http.MethodDelete:
			aborted <- r.URL.Query().Get("uploadId")
			w.WriteHeader(http.StatusNoContent)
		}
	})
	wantError(t, store.Upload(t.Context(), "a/x", bytes.NewReader(make([]byte, partSize(1)))), nil, "denies access")
	if len(aborted) != 2 || <-aborted != "old" || <-aborted != "own" {
		t.Error("other uploads were aborted than the old one and the one that failed")
	}
}
