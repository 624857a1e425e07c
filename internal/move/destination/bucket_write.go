package destination

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"
)

const (
	// creatorField is the metadata by which Create knows an object of its own.
	creatorField = "Holdfast-Creator"
	// maxConflicts is how often Create tries while the server says that another write is under way.
	maxConflicts  = 10
	conflictPause = 20 * time.Millisecond

	// maxParts is S3's limit for one object.
	maxParts = 10_000
	// orphanedAfter is the age at which an unfinished upload is taken for that of a killed process.
	orphanedAfter = 48 * time.Hour
)

var errNoExclusion = errors.New("the server does not honour If-None-Match on a put, so two writers could overwrite each other")

func (b *bucket) Create(ctx context.Context, name string, content []byte) error {
	return b.failure("create", name, b.create(ctx, name, content))
}

func (b *bucket) create(ctx context.Context, name string, content []byte) error {
	if err := checkName(name); err != nil {
		return err
	}
	creator := rand.Text()
	options := minio.PutObjectOptions{UserMetadata: map[string]string{creatorField: creator}}
	options.SetMatchETagExcept("*")
	taken, err := b.putIfAbsent(ctx, name, content, options)
	if err != nil {
		return err
	}
	if taken {
		// The library sends a request again if its reply is lost, and the first may have been carried out.
		object, err := b.client.StatObject(ctx, b.name, b.prefix+name, minio.StatObjectOptions{})
		if err != nil && minio.ToErrorResponse(err).Code != minio.NoSuchKey {
			return err
		}
		if object.UserMetadata[creatorField] != creator {
			return fs.ErrExist
		}
	} else if !b.excludes.Load() {
		// Some servers pass over the condition, which shows only when it should fail.
		if taken, err = b.putIfAbsent(ctx, name, content, options); err != nil {
			return err
		} else if !taken {
			return errNoExclusion
		}
	}
	b.excludes.Store(true)
	return nil
}

func (b *bucket) putIfAbsent(ctx context.Context, name string, content []byte, options minio.PutObjectOptions) (taken bool, err error) {
	for conflicts := 1; ; conflicts++ {
		err := b.put(ctx, name, content, options)
		switch status := minio.ToErrorResponse(err).StatusCode; {
		case status == http.StatusPreconditionFailed:
			return true, nil
		case status == http.StatusNotImplemented:
			return false, errNoExclusion
		case status != http.StatusConflict || conflicts == maxConflicts:
			return false, err
		}
		select {
		case <-time.After(conflictPause * time.Duration(conflicts*conflicts)):
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

func (b *bucket) put(ctx context.Context, name string, content []byte, options minio.PutObjectOptions) error {
	options.DisableContentSha256 = true
	_, err := b.client.PutObject(ctx, b.name, b.prefix+name, bytes.NewReader(content), int64(len(content)), digest(content), "", options)
	return err
}

// digest is a Content-MD5. Every server checks that, and the request's signature covers it.
func digest(content []byte) string {
	sum := md5.Sum(content)
	return base64.StdEncoding.EncodeToString(sum[:])
}

// partSize grows from 8 to 128 MB, so that most uploads need little memory and the largest has 867 GB.
func partSize(number int) int { return 8 << 20 << min((number-1)/1000, 4) }

func (b *bucket) Upload(ctx context.Context, name string, content io.Reader) error {
	if err := checkName(name); err != nil {
		return b.failure("write", name, err)
	}
	first, err := io.ReadAll(io.LimitReader(contextReader{ctx, content}, int64(partSize(1))))
	if err != nil {
		return failure(b, "write", name, err)
	}
	if len(first) < partSize(1) {
		return b.failure("write", name, b.put(ctx, name, first, minio.PutObjectOptions{}))
	}
	b.abortOrphans(ctx, name)
	id, err := b.client.NewMultipartUpload(ctx, b.name, b.prefix+name, minio.PutObjectOptions{})
	if err != nil {
		return b.failure("write", name, err)
	}
	if err = b.uploadParts(ctx, b.prefix+name, id, first, content); err != nil {
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), connectLimit)
		defer cancel()
		_ = b.client.AbortMultipartUpload(cleanup, b.name, b.prefix+name, id) // Or abortOrphans will.
	}
	return failure(b, "write", name, err)
}

// uploadParts sends one part while it reads the next, and so holds two.
func (b *bucket) uploadParts(ctx context.Context, key, id string, part []byte, rest io.Reader) error {
	var parts []minio.CompletePart
	var next []byte
	for number, ended := 1, false; len(part) > 0; number++ {
		if number > maxParts {
			return fmt.Errorf("it is larger than the %d parts that S3 allows", maxParts)
		}
		var sending errgroup.Group
		sending.Go(func() error {
			sent, err := b.client.PutObjectPart(ctx, b.name, key, id, number, bytes.NewReader(part), int64(len(part)),
				minio.PutObjectPartOptions{Md5Base64: digest(part), DisableContentSha256: true})
			parts = append(parts, minio.CompletePart{PartNumber: number, ETag: sent.ETag})
			return b.explain(err)
		})
		var err error
		if next = next[:0]; !ended {
			next, ended, err = readPart(contextReader{ctx, rest}, next, partSize(number+1))
		}
		// A part that is still under way could outlast the abort.
		if sendErr := sending.Wait(); err == nil {
			err = sendErr
		}
		if err != nil {
			return err
		}
		part, next = next, part
	}
	_, err := b.client.CompleteMultipartUpload(ctx, b.name, key, id, parts, minio.PutObjectOptions{})
	return b.explain(err)
}

// readPart is not io.ReadFull, whose short read looks like a source that failed with io.ErrUnexpectedEOF.
func readPart(source io.Reader, part []byte, size int) (_ []byte, ended bool, _ error) {
	if cap(part) < size {
		part = make([]byte, 0, size)
	}
	for len(part) < size {
		n, err := source.Read(part[len(part):size])
		if part = part[:len(part)+n]; err == io.EOF {
			return part, true, nil
		} else if err != nil {
			return nil, false, err
		}
	}
	return part, false, nil
}

// abortOrphans frees the parts that killed processes left, which no list of objects shows. It keeps to
// the name's topmost folder, since a Store without a prefix may share its bucket.
func (b *bucket) abortOrphans(ctx context.Context, name string) {
	found, err := b.client.ListMultipartUploads(ctx, b.name, b.prefix+strings.SplitAfter(name, "/")[0], "", "", "", 1000)
	if err != nil {
		return // The keys need not allow it.
	}
	for _, upload := range found.Uploads {
		if !upload.Initiated.IsZero() && time.Since(upload.Initiated) > orphanedAfter {
			_ = b.client.AbortMultipartUpload(ctx, b.name, upload.Key, upload.UploadID) // The next upload tries again.
		}
	}
}
