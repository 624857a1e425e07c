package rdb

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types"
	"github.com/holdfast-kv/holdfast/internal/types/codec/rdbio"
	"github.com/holdfast-kv/holdfast/internal/types/str"
)

var keepAll = Options{Encoding: &config.Default[config.Node]().Encoding}

func newData(t testing.TB) *keyspace.Keyspace {
	data := keyspace.New(16, false)
	t.Cleanup(data.Close)
	return data
}

func insert(data *keyspace.Keyspace, db int, name string, kind keyspace.Kind, deadline int64) *keyspace.Value {
	v := new(keyspace.Value)
	data.Insert(db, data.Locate([]byte(name)), kind, 0, deadline, v)
	return v
}

// contents describes every key, in a form that does not depend on its encoding.
func contents(data *keyspace.Keyspace) map[string]string {
	all := map[string]string{}
	for db := range data.Databases() {
		data.Scan(db, 0, 1<<30, func(v *keyspace.Value) {
			all[fmt.Sprintf("%d %s", db, v.Key())] = fmt.Sprint(types.Of(v).Name(), " ", v.Deadline(), " ", describe(v))
		})
	}
	return all
}

func save(t testing.TB, data *keyspace.Keyspace, extras Extras) []byte {
	t.Helper()
	snapshot, err := data.Snapshot(t.Context(), func() {})
	if err != nil {
		t.Fatal(err)
	}
	defer snapshot.Close()
	var file bytes.Buffer
	if err := Save(&file, snapshot, extras); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func load(t testing.TB, file []byte, options Options) (map[string]string, error) {
	data := newData(t)
	_, err := Load(bufio.NewReader(bytes.NewReader(file)), data, options)
	return contents(data), err
}

func TestTheChecksumIsRedis(t *testing.T) {
	if got := rdbio.Checksum(rdbio.Checksum(0, []byte("1234")), []byte("56789")); got != 0xe9c6d914c4b8d9ca {
		t.Errorf("got %#x", got)
	}
}

func TestASnapshotLoadsAsItWasSaved(t *testing.T) {
	data, loaded := sample(t, 300), newData(t)
	str.Set(insert(data, 15, "long", keyspace.String, 0), bytes.Repeat([]byte("0123456"), 50_000))
	extras := Extras{Aux: map[string]string{"repl-offset": "17", "": ""}, Functions: [][]byte{[]byte("#!lua")}}
	file := save(t, data, extras)
	r := bufio.NewReaderSize(iotest.HalfReader(bytes.NewReader(append(file, "after"...))), 61)
	got, err := Load(r, loaded, keepAll)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(contents(data), contents(loaded)) + cmp.Diff(extras, got); diff != "" {
		t.Error(diff)
	}
	if rest, _ := io.ReadAll(r); string(rest) != "after" || !bytes.HasPrefix(file, []byte("REDIS0010")) {
		t.Errorf("the file starts with %q, and %q is left after it", file[:9], rest)
	}
}

func TestExpiredKeysAreDroppedOnlyOnRequest(t *testing.T) {
	data := newData(t)
	insert(data, 0, "old", keyspace.String, 1000)
	insert(data, 0, "new", keyspace.String, 3000)
	for now, want := range map[int64]int{0: 2, 2000: 1} {
		if got, err := load(t, save(t, data, Extras{}), Options{Encoding: keepAll.Encoding, Now: now}); err != nil || len(got) != want {
			t.Errorf("at %d: got %v, %v", now, got, err)
		}
	}
}

func TestEveryCutAndEveryFlippedByteIsNoticed(t *testing.T) {
	file := save(t, sample(t, 3), Extras{})
	data := newData(t)
	for at := range file {
		damaged := bytes.Clone(file)
		damaged[at] ^= 0x10
		for _, bad := range [][]byte{file[:at], damaged} {
			if _, err := Load(bufio.NewReader(bytes.NewReader(bad)), data, keepAll); err == nil || !strings.Contains(err.Error(), "offset") {
				t.Fatalf("byte %d: got %v", at, err)
			}
			data.Discard()
		}
	}
}

func TestALieIsNamed(t *testing.T) {
	for file, want := range map[string]string{
		"REDIS0099":                                "version 99",
		"-ERR oops":                                "is not the start of a snapshot",
		"REDIS0003\xfe\x10":                        "database 16",
		"REDIS0003\x63\x01k":                       `key "k": type 99`,
		"REDIS0003\x00\x00\x00\x00\x00\x00":        "comes twice",
		"REDIS0003\x00\x01k\x80\xff\xff\xff\xffab": "unexpected EOF",
		"REDIS0003\x00\x81\x7f\x00\x00\x00\x00\x00\x00\x00": "too long",
		"REDIS0003\x00\xc3\x02\x80\xff\xff\xff\xff\x00a":    "compressed string is damaged",
		"REDIS0009\xf7\x81\x45\xe2\x52\x38\xdf\x91\x2c\x00": `"ReJSON-RL"`,
	} {
		if _, err := load(t, []byte(file), keepAll); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", file, err, want)
		}
	}
}

func TestNumbersAndCompressedStringsAreRead(t *testing.T) {
	got, err := load(t, []byte("REDIS0003\x00\xc0\xff\xc1\x00\x80\x00\x01z\xc3\x06\x0d\x01ab\xe0\x02\x01\xff"), keepAll)
	if diff := cmp.Diff(map[string]string{"0 -1": "string 0 -32768", "0 z": "string 0 ababababababa"}, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestADumpRestoresUnlessItIsDamaged(t *testing.T) {
	data := sample(t, 300)
	restored := data.NewValue(keyspace.String)
	defer restored.Remove()
	data.Scan(0, 0, 1<<30, func(v *keyspace.Value) {
		payload := Dump([]byte("x"), v)[1:]
		if err := Restore(payload, restored, keepAll); err != nil || describe(restored) != describe(v) {
			t.Errorf("%s: %v", v.Key(), err)
		}
		payload[0]++
		if err := Restore(payload, restored, keepAll); !errors.Is(err, ErrBadFooter) {
			t.Errorf("%s, damaged: %v", v.Key(), err)
		}
	})
}

func FuzzLoad(f *testing.F) {
	f.Add(save(f, sample(f, 3), Extras{}))
	f.Fuzz(func(t *testing.T, file []byte) {
		data := newData(t)
		if _, err := Load(bufio.NewReader(bytes.NewReader(file)), data, keepAll); err != nil {
			return
		}
		again, err := load(t, save(t, data, Extras{}), keepAll)
		if diff := cmp.Diff(contents(data), again); err != nil || diff != "" {
			t.Error(err, diff)
		}
	})
}

func TestALongStringComesBackHoweverWellItCompresses(t *testing.T) {
	for _, noiseBytes := range []int{0, 512, 1024} {
		text, source := make([]byte, 4<<20), rand.NewChaCha8([32]byte{})
		for block := range slices.Chunk(text, 1024) {
			_, _ = source.Read(block[:noiseBytes])
		}
		data := newData(t)
		str.Set(insert(data, 0, "k", keyspace.String, 0), text)
		if got, err := load(t, save(t, data, Extras{Compressed: true}), keepAll); err != nil || !maps.Equal(got, contents(data)) {
			t.Errorf("a string with %d bytes of noise in each kB did not come back: %v", noiseBytes, err)
		}
	}
}

func TestASparseBitmapIsStillSmallWhenItIsLoaded(t *testing.T) {
	data := newData(t)
	bitmap := insert(data, 0, "k", keyspace.String, 0)
	str.WriteAt(bitmap, []byte{1}, 1<<20+7)
	str.Grow(bitmap, 16<<20)
	for _, compressed := range []bool{false, true} {
		var size int64
		file := bytes.NewReader(save(t, data, Extras{Compressed: compressed}))
		_, err := Each(bufio.NewReader(file), newData(t), keepAll, func(key Key) error {
			if size = key.Bytes(); !bytes.Equal(str.Bytes(key.Value), str.Bytes(bitmap)) {
				return errors.New("the bitmap has changed")
			}
			return nil
		})
		if err != nil || size == 0 || size > 100<<10 {
			t.Errorf("compressed %v: the bitmap takes %d bytes: %v", compressed, size, err)
		}
	}
}

func TestCompressionShortensStringValues(t *testing.T) {
	for _, length := range []int{1000, 3 * str.PieceBytes} {
		data := newData(t)
		str.Set(insert(data, 0, "k", keyspace.String, 0), bytes.Repeat([]byte("ab"), length/2))
		plain, compressed := save(t, data, Extras{}), save(t, data, Extras{Compressed: true})
		if len(plain) < length || len(compressed) > length/10 {
			t.Errorf("%d bytes were saved in %d, and compressed in %d", length, len(plain), len(compressed))
		}
		if got, err := load(t, compressed, keepAll); err != nil || !cmp.Equal(got, contents(data)) {
			t.Errorf("%d bytes did not come back: %v", length, err)
		}
	}
}
