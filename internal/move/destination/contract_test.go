package destination

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/holdfast-kv/holdfast/internal/testing/s3test"
)

// An opener gives a new Store on the same place each time, as another process would have.
type opener func() Store

func TestADirectoryKeepsTheContract(t *testing.T) {
	t.Parallel()
	testContract(t, func(t *testing.T) opener {
		root := filepath.Join(t.TempDir(), "not", "yet")
		return func() Store { return must(Open(root)) }
	})
}

func TestADirectoryWithoutHardLinksKeepsTheContract(t *testing.T) {
	t.Parallel()
	testContract(t, func(t *testing.T) opener {
		root := t.TempDir()
		return func() Store {
			return &directory{root: root, link: func(from, to string) error {
				return &os.LinkError{Op: "link", Old: from, New: to, Err: syscall.EPERM}
			}}
		}
	})
}

func TestABucketKeepsTheContract(t *testing.T) {
	t.Parallel()
	server := s3test.Start(t)
	testContract(t, func(*testing.T) opener {
		address := server.Address()
		return func() Store { return must(OpenWith(address, server.Getenv)) }
	})
	t.Run("no parts stay", func(t *testing.T) {
		if left := must(server.Client.ListMultipartUploads(t.Context(), s3test.Bucket, "", "", "", "", 10)); len(left.Uploads) > 0 {
			t.Errorf("unfinished uploads: %+v", left.Uploads)
		}
	})
	t.Run("a list out of order is an error", func(t *testing.T) {
		store := must(OpenWith(server.Address(), server.Getenv))
		check(t, errors.Join(store.Create(t.Context(), "a/1", nil), store.Create(t.Context(), "a.json", nil)))
		if names, err := list(t.Context(), store, "", ""); err == nil && !slices.Equal(names, []string{"a.json", "a/1"}) {
			t.Errorf("listed %q", names)
		}
	})
	t.Run("errors name the cause", func(t *testing.T) { testRefusals(t, server) })
}

func testContract(t *testing.T, place func(*testing.T) opener) {
	for name, test := range map[string]func(*testing.T, opener){
		"parts": testParts, "list": testList, "racing creates": testRacingCreates, "large": testLarge, "bad names": testBadNames,
	} {
		t.Run(name, func(t *testing.T) { test(t, place(t)) })
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(store Store, name string, offset, length int64) (string, error) {
	object, err := store.Open(context.Background(), name, offset, length)
	if err != nil {
		return "", err
	}
	defer object.Close()
	content, err := io.ReadAll(object)
	return string(content), err
}

func list(ctx context.Context, store Store, folder, after string) (names []string, _ error) {
	for name, err := range store.List(ctx, folder, after) {
		if err != nil {
			return names, err
		}
		names = append(names, name)
	}
	return names, nil
}

func wantError(t *testing.T, err, kind error, texts ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want %v %q", err, kind, texts)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q lacks %q", err, text)
		}
	}
}

func testParts(t *testing.T, open opener) {
	store := open()
	for name, content := range map[string]string{"a/digits é+%20&": "0123456789", "a/empty": ""} {
		check(t, store.Create(t.Context(), name, []byte(content)))
		wantError(t, store.Create(t.Context(), name, []byte(content)), fs.ErrExist, store.Path(name))
		for _, offset := range []int{0, 1, 9, 10, 11} {
			for _, length := range []int{ToEnd, 0, 1, 4, 20} {
				want := content[min(offset, len(content)):]
				if length != ToEnd {
					want = want[:min(length, len(want))]
				}
				if got, err := read(store, name, int64(offset), int64(length)); got != want || err != nil {
					t.Errorf("%d bytes at %d of %s: %q, %v", length, offset, name, got, err)
				}
			}
		}
	}
	for _, name := range []string{"b", "a/b", "a/empty/b"} {
		for _, length := range []int64{ToEnd, 0} {
			_, err := read(store, name, 0, length)
			wantError(t, err, fs.ErrNotExist, store.Path(name))
		}
	}
}

func testList(t *testing.T, open opener) {
	store := open()
	if names := must(list(t.Context(), store, "", "")); names != nil {
		t.Errorf("a new store has %q", names)
	}
	names, starts := []string{"A", "a/b/1", "a/b/2", "a/b0", "a/d/e/f", "a0", "b", "é +"}, []string{"", "a/", "a/b/", "a/b/10", "a/c/x", "z"}
	if _, isDirectory := store.(*directory); isDirectory {
		names, starts = append(names, "a-1/x", "a.json", "a/b.x"), append(starts, "a", "a/b")
		slices.Sort(names)
	}
	starts = append(starts, names...)
	for _, name := range names {
		check(t, store.Upload(t.Context(), name, strings.NewReader(name)))
	}
	compare := func() {
		t.Helper()
		for _, folder := range []string{"", "a", "a/", "a/b", "a0", "none"} {
			for _, after := range starts {
				want := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
					return name <= after || folder != "" && !strings.HasPrefix(name, strings.TrimSuffix(folder, "/")+"/")
				})
				if got := must(list(t.Context(), store, folder, after)); !slices.Equal(got, want) {
					t.Errorf("in %q after %q: %q, want %q", folder, after, got, want)
				}
			}
		}
	}
	compare()
	for range store.List(t.Context(), "", "") {
		break
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := list(ended, store, "", "")
	wantError(t, err, context.Canceled)
	wantError(t, store.Delete(ended, "b"), context.Canceled)

	check(t, store.Delete(t.Context()))
	check(t, store.Delete(t.Context(), "a/b/1", "never/there", "a/b/2", "b"))
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "b" || strings.HasPrefix(name, "a/b/") })
	compare()
}

// All races run at once, since the S3 server makes each loser wait for a second.
func testRacingCreates(t *testing.T, open opener) {
	stores := [...]Store{open(), open()}
	var outcomes [20][len(stores)]error
	var racing sync.WaitGroup
	for race := range outcomes {
		for i, store := range stores {
			racing.Go(func() { outcomes[race][i] = store.Create(t.Context(), fmt.Sprint(race, "/object"), fmt.Append(nil, i)) })
		}
	}
	racing.Wait()
	for race := range outcomes {
		winner := must(read(stores[0], fmt.Sprint(race, "/object"), 0, ToEnd))
		for i, err := range outcomes[race] {
			if won := fmt.Sprint(i) == winner; won && err != nil || !won && !errors.Is(err, fs.ErrExist) {
				t.Errorf("race %d went to writer %s, and the outcomes are %v", race, winner, outcomes[race])
			}
		}
	}
}

func testLarge(t *testing.T, open opener) {
	store := open()
	content := make([]byte, 2*partSize(1)+100)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	for _, size := range []int{partSize(1), len(content)} {
		check(t, store.Upload(t.Context(), "large", bytes.NewReader(content[:size])))
		if must(read(store, "large", 0, ToEnd)) != string(content[:size]) {
			t.Errorf("an object of %d bytes has changed", size)
		}
	}
	for _, size := range []int{10, partSize(1) + 10} {
		broken := io.MultiReader(bytes.NewReader(content[:size]), iotest.ErrReader(io.ErrUnexpectedEOF))
		wantError(t, store.Upload(t.Context(), "broken", broken), io.ErrUnexpectedEOF, store.Path("broken"))
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cancelled := io.MultiReader(bytes.NewReader(content[:partSize(1)+10]), cancellingReader(cancel))
	wantError(t, store.Upload(ctx, "cancelled", cancelled), context.Canceled)
	if names := must(list(t.Context(), store, "", "")); !slices.Equal(names, []string{"large"}) {
		t.Errorf("failed uploads left %q", names)
	}
}

type cancellingReader func()

func (cancel cancellingReader) Read([]byte) (int, error) {
	cancel()
	return 1, nil
}

func testBadNames(t *testing.T, open opener) {
	store := open()
	for _, name := range []string{"", ".", "../x", "/x", "a//b", "a/", lockName} {
		_, err := read(store, name, 0, ToEnd)
		for _, err := range []error{err, store.Create(t.Context(), name, nil), store.Upload(t.Context(), name, strings.NewReader("")), store.Delete(t.Context(), name)} {
			wantError(t, err, errBadName)
		}
	}
	_, err := list(t.Context(), store, "..", "")
	wantError(t, err, errBadName)
}
