package destination

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// A bucket keeps its objects in S3, under a prefix.
type bucket struct {
	client *minio.Core
	name   string
	// prefix is empty, or ends in a slash.
	prefix string
	// patience is how long a connection may go without moving a byte.
	patience time.Duration
	// excludes is set once the server has been seen to honour the condition of Create.
	excludes atomic.Bool
}

// openBucket takes what follows s3://. As in Amazon's tools, nothing in it is escaped.
func openBucket(address string, getenv func(string) string) (Store, error) {
	name, prefix, _ := strings.Cut(address, "/")
	switch {
	case strings.Contains(name, "@"), strings.Contains(name, ":") && strings.Contains(prefix, "@"):
		return nil, errors.New("an S3 destination takes no keys: put them in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	case strings.Contains(name, ":"), strings.Contains(address, "?"):
		return nil, errors.New("an S3 destination is s3://bucket/prefix, with no server and no options: put those in AWS_ENDPOINT_URL and AWS_REGION")
	}
	if err := s3utils.CheckValidBucketName(name); err != nil {
		return nil, fmt.Errorf("an S3 destination is s3://bucket/prefix: %w", err)
	}
	b := &bucket{name: name, patience: stallLimit}
	if prefix = strings.Trim(prefix, "/"); prefix != "" {
		if checkName(prefix) != nil {
			return nil, errors.New(`the prefix of an S3 destination cannot have "//", or a folder named "." or ".."`)
		}
		b.prefix = prefix + "/"
	}
	if err := b.connect(getenv); err != nil {
		return nil, fmt.Errorf("%s: %w", b.Path(""), err)
	}
	return b, nil
}

func (b *bucket) Path(name string) string { return "s3://" + path.Join(b.name, b.prefix, name) }

func (b *bucket) List(ctx context.Context, folder, after string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		cleaned, err := cleanFolder(folder)
		if err != nil {
			yield("", b.failure("list", folder, err))
			return
		}
		options := minio.ListObjectsOptions{Prefix: b.prefix, Recursive: true, FetchOwner: new(false)}
		if cleaned != "" {
			options.Prefix += cleaned + "/"
		}
		// Servers differ on a start outside the prefix.
		if start := b.prefix + after; start > options.Prefix {
			if !strings.HasPrefix(start, options.Prefix) {
				return
			}
			options.StartAfter = start
		}
		var last string
		for object := range b.client.ListObjectsIter(ctx, b.name, options) {
			if object.Err == nil && object.Key <= last {
				object.Err = fmt.Errorf("the server lists %q after %q, which is out of order", object.Key, last)
			}
			if last = object.Key; object.Err != nil {
				yield("", b.failure("list", folder, object.Err))
				return
			}
			// Consoles mark a folder with an empty object.
			name := strings.TrimPrefix(object.Key, b.prefix)
			if name > after && !strings.HasSuffix(name, "/") && !yield(name, nil) {
				return
			}
		}
		// The library then ends the list as if it were whole.
		if ctx.Err() != nil {
			yield("", b.failure("list", folder, ctx.Err()))
		}
	}
}

func (b *bucket) Delete(ctx context.Context, names ...string) error {
	for _, name := range names {
		if err := checkName(name); err != nil {
			return b.failure("delete", name, err)
		}
	}
	results, err := b.client.RemoveObjectsWithIter(ctx, b.name, func(yield func(minio.ObjectInfo) bool) {
		for _, name := range names {
			if !yield(minio.ObjectInfo{Key: b.prefix + name}) {
				return
			}
		}
	}, minio.RemoveObjectsOptions{})
	if err != nil {
		return b.failure("delete from", "", err)
	}
	for result := range results {
		if result.Err != nil && minio.ToErrorResponse(result.Err).Code != minio.NoSuchKey {
			return b.failure("delete", strings.TrimPrefix(result.ObjectName, b.prefix), result.Err)
		}
	}
	return b.failure("delete from", "", ctx.Err())
}

func (b *bucket) failure(action, name string, err error) error {
	return failure(b, action, name, b.explain(err))
}

// explain puts the cause of the library's error in words that say what to check.
func (b *bucket) explain(err error) error {
	server := b.client.EndpointURL().Host
	if request, ok := errors.AsType[*url.Error](err); ok && !errors.Is(err, errNoKeys) {
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return fmt.Errorf("%s has stalled for %v: %w", server, b.patience, request.Err)
		case errors.Is(err, context.Canceled):
			return request.Err
		}
		return fmt.Errorf("cannot reach %s: %w", server, request.Err)
	}
	reply, ok := errors.AsType[minio.ErrorResponse](err)
	if !ok {
		return err
	}
	said := fmt.Sprintf("%.60q, %.300q", reply.Code, reply.Error())
	switch reply.Code {
	case minio.NoSuchKey:
		return fs.ErrNotExist
	case minio.NoSuchBucket:
		return fmt.Errorf("%s has no bucket named %s: create it first", server, b.name)
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "ExpiredToken":
		return fmt.Errorf("%s refuses the keys (%s): check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, or the profile", server, said)
	case minio.AccessDenied:
		return fmt.Errorf("%s denies access (%s): check the keys, and that they may get, put, list and delete here", server, said)
	}
	if reply.Region != "" && (reply.StatusCode == http.StatusMovedPermanently || reply.Code == minio.AuthorizationHeaderMalformed) {
		return fmt.Errorf("the bucket is in the region %.40q (%s): check AWS_REGION", reply.Region, said)
	}
	return fmt.Errorf("%s answers %s", server, said)
}
