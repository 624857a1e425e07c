package destination

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	// stallLimit is how long a connection may go without moving a byte.
	stallLimit = 30 * time.Second
	// maxAttempts is how often a request is sent to a server that stalls, fails or is busy.
	maxAttempts = 4
	// connectLimit bounds a dial, a TLS handshake, and the search for a role's keys.
	connectLimit = 10 * time.Second
)

// connect sets up the client as the standard variables say. It calls no server.
func (b *bucket) connect(getenv func(string) string) error {
	endpoint, err := url.Parse(cmp.Or(getenv("AWS_ENDPOINT_URL_S3"), getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" ||
		endpoint.User != nil || endpoint.RawQuery != "" || strings.Trim(endpoint.Path, "/") != "" {
		return errors.New("AWS_ENDPOINT_URL_S3 or AWS_ENDPOINT_URL must be https://HOST[:PORT] or http://HOST[:PORT], with no keys and no path")
	}
	keys, err := findKeys(getenv)
	if err != nil {
		return err
	}
	trusted, err := readAuthorities(getenv("AWS_CA_BUNDLE"))
	if err != nil {
		return fmt.Errorf("AWS_CA_BUNDLE: %w", err)
	}
	b.client, err = minio.NewCore(endpoint.Host, &minio.Options{
		Creds:      keys,
		Secure:     endpoint.Scheme == "https",
		Region:     cmp.Or(getenv("AWS_REGION"), getenv("AWS_DEFAULT_REGION")),
		MaxRetries: maxAttempts,
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         b.dial,
			TLSClientConfig:     &tls.Config{RootCAs: trusted},
			TLSHandshakeTimeout: connectLimit,
			MaxIdleConnsPerHost: 16,
			IdleConnTimeout:     stallLimit / 2,
			DisableCompression:  true,
		},
	})
	return err
}

// readAuthorities returns nil, which means the system's, without a path.
func readAuthorities(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	bundle, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(bundle) {
		return nil, fmt.Errorf("%s has no certificate in PEM", path)
	}
	return pool, nil
}

func (b *bucket) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: connectLimit}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &impatientConn{Conn: conn, patience: b.patience}, nil
}

// An impatientConn fails once neither direction moves. One deadline serves both, since net/http
// already waits for the reply while it sends a long request.
type impatientConn struct {
	net.Conn
	patience time.Duration
	stalled  atomic.Bool
}

func (c *impatientConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.patience)) // The read reports a closed connection.
	n, err := c.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.stalled.Store(true)
	}
	return n, err
}

func (c *impatientConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.patience)) // So does the write.
	n, err := c.Conn.Write(p)
	if err != nil && c.stalled.Load() {
		err = os.ErrDeadlineExceeded // The reader saw it first, and has closed the connection.
	}
	return n, err
}

var errNoKeys = errors.New("found no keys for S3: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE")

func findKeys(getenv func(string) string) (*credentials.Credentials, error) {
	switch id, secret := getenv("AWS_ACCESS_KEY_ID"), getenv("AWS_SECRET_ACCESS_KEY"); {
	case id != "" && secret != "":
		return credentials.NewStaticV4(id, secret, getenv("AWS_SESSION_TOKEN")), nil
	case id != "" || secret != "":
		return nil, errors.New("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set")
	}
	// Without one of these variables, the library would ask EC2's metadata service for a role.
	roleIsNamed := cmp.Or(getenv("AWS_WEB_IDENTITY_TOKEN_FILE"), getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"),
		getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")) != ""
	return credentials.New(&keySearch{
		profile:    getenv("AWS_PROFILE"),
		mayUseRole: roleIsNamed || !strings.EqualFold(getenv("AWS_EC2_METADATA_DISABLED"), "true"),
	}), nil
}

// A keySearch tries the shared files, and then a role. The library's own chain would hide why each
// failed, and go on without keys.
type keySearch struct {
	profile    string
	mayUseRole bool
	found      credentials.Provider
}

func (s *keySearch) IsExpired() bool { return s.found == nil || s.found.IsExpired() }

func (s *keySearch) Retrieve() (credentials.Value, error) {
	return s.RetrieveWithCredContext(&credentials.CredContext{})
}

func (s *keySearch) RetrieveWithCredContext(caller *credentials.CredContext) (credentials.Value, error) {
	ctx, cancel := context.WithTimeout(cmp.Or(caller.Context, context.Background()), connectLimit)
	defer cancel()
	bounded := &credentials.CredContext{Client: caller.Client, Endpoint: caller.Endpoint, Context: ctx}
	if s.found != nil {
		keys, err := s.found.RetrieveWithCredContext(bounded)
		if err != nil || keys.AccessKeyID == "" {
			return keys, fmt.Errorf("%w. Those in use could not be renewed: %s", errNoKeys, withoutLines(err))
		}
		return keys, nil
	}
	files := &credentials.FileAWSCredentials{Profile: s.profile}
	keys, err := files.RetrieveWithCredContext(bounded)
	if err == nil && keys.AccessKeyID != "" {
		s.found = files
		return keys, nil
	}
	missing := fmt.Errorf("%w. The profile %q gives none: %s", errNoKeys, cmp.Or(s.profile, "default"), withoutLines(err))
	// Whoever names a profile does not want the machine's role in its place.
	if s.profile != "" || !s.mayUseRole {
		return keys, missing
	}
	role := &credentials.IAM{}
	if keys, err = role.RetrieveWithCredContext(bounded); err != nil {
		return keys, fmt.Errorf("%w. Nor does a role: %s", missing, err.Error())
	}
	s.found = role
	return keys, nil
}

// withoutLines leaves out the line that the parser of the shared files quotes, which may hold a key.
func withoutLines(err error) string {
	if err == nil {
		return "it has no aws_access_key_id"
	}
	_, ofFile := errors.AsType[*fs.PathError](err)
	if _, ofRequest := errors.AsType[*url.Error](err); ofFile || ofRequest {
		return err.Error()
	}
	cause, _, _ := strings.Cut(err.Error(), ":")
	return cause
}
