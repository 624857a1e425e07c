package destination

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"

	"github.com/minio/minio-go/v7"
)

func (b *bucket) Open(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	if err := checkPart(name, offset, length); err != nil {
		return nil, b.failure("read", name, err)
	}
	d := &download{ctx: ctx, from: b, name: name, at: offset, end: math.MaxInt64}
	if length != ToEnd && length < math.MaxInt64-offset {
		d.end = offset + length
	}
	if err := d.request(); err != nil {
		return nil, b.failure("read", name, err)
	}
	return d, nil
}

// A download reads a part of an object. It asks for the rest when its connection breaks, as servers
// make it do when a reader pauses.
type download struct {
	ctx     context.Context
	from    *bucket
	name    string
	at, end int64
	body    io.ReadCloser
	// version is the ETag of what has been read so far.
	version string
	// fruitless counts the requests since the last byte.
	fruitless int
	err       error
}

func (d *download) request() error {
	var options minio.GetObjectOptions
	if d.end != math.MaxInt64 {
		options.Set("Range", fmt.Sprintf("bytes=%d-%d", d.at, max(d.at, d.end-1)))
	} else if d.at > 0 {
		options.Set("Range", fmt.Sprintf("bytes=%d-", d.at))
	}
	d.fruitless++
	body, object, header, err := d.from.client.GetObject(d.ctx, d.from.name, d.from.prefix+d.name, options)
	if minio.ToErrorResponse(err).StatusCode == http.StatusRequestedRangeNotSatisfiable && d.version == "" {
		d.body = http.NoBody
		return nil
	} else if err != nil {
		return err
	}
	d.body = body
	switch {
	case d.version != "" && d.version != object.ETag:
		err = errors.New("it was replaced while it was being read")
	case d.at > 0 && object.Size != 0 && !strings.HasPrefix(header.Get("Content-Range"), fmt.Sprintf("bytes %d-", d.at)):
		err = errors.New("the server sent another part of it than was asked for")
	}
	if d.version = object.ETag; err != nil {
		body.Close()
	}
	return err
}

func (d *download) Read(p []byte) (int, error) {
	for d.err == nil {
		if d.at == d.end {
			_, _ = d.body.Read(nil) // Once it has seen the end, net/http keeps the connection.
			return 0, io.EOF
		}
		n, err := d.body.Read(p[:min(int64(len(p)), d.end-d.at)])
		d.at += int64(n)
		switch {
		case n > 0 || err == nil:
			d.fruitless = 0
			return n, nil
		case errors.Is(err, io.EOF):
			return 0, err
		case d.ctx.Err() != nil:
			err = d.ctx.Err()
		case d.fruitless < maxAttempts:
			d.body.Close()
			err = d.request()
		default:
			// Not wrapped, since callers take io.ErrUnexpectedEOF for an object that is cut short.
			err = fmt.Errorf("the connection keeps breaking or stalling at byte %d: %s", d.at, err.Error())
		}
		d.err = d.from.failure("read", d.name, err)
	}
	return 0, d.err
}

func (d *download) Close() error {
	d.err = d.from.failure("read", d.name, http.ErrBodyReadAfterClose)
	return d.body.Close()
}
