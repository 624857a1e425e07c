package rdb

import (
	"bufio"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types"
	"github.com/holdfast-kv/holdfast/internal/types/codec/rdbio"
)

// Options says how to build the values that are read.
type Options struct {
	Encoding *config.Encoding
	// Now, in Unix milliseconds, drops what has expired by then. A replica leaves
	// it zero, which keeps everything.
	Now int64
	// MayExpand, unless nil, is asked by Restore before it expands a compressed string.
	MayExpand func(bytes int) bool
	// Series takes the texts of some auxiliary fields, by name, in place of Extras.Aux. Each is valid during the call.
	Series map[string]func(text []byte) error
}

// Load reads one snapshot into data, and not a byte beyond it. Nothing else may
// use data meanwhile; it usually comes from Blank. After an error, data holds a
// part of the snapshot. Give r a buffer of 64 kB or more.
func Load(r *bufio.Reader, data *keyspace.Keyspace, options Options) (Extras, error) {
	return Each(r, data, options, nil)
}

// A Key is one key of a snapshot. Name and Value are valid during a visit.
type Key struct {
	DB       int
	Name     []byte
	Deadline int64
	Value    *keyspace.Value
}

// Each is Load that keeps nothing, and gives each key to visit, whose error it returns as
// it is. data only lends memory, so any database is allowed.
func Each(r *bufio.Reader, data *keyspace.Keyspace, options Options, visit func(Key) error) (Extras, error) {
	l := loader{
		visit:   visit,
		series:  options.Series,
		Decoder: rdbio.NewDecoder(r),
		data:    data,
		staged:  data.NewValue(keyspace.String),
		extras:  Extras{Aux: map[string]string{}},
	}
	l.Encoding, l.Now = options.Encoding, options.Now
	defer l.staged.Remove()
	for l.header(); l.Err == nil; {
		op := l.Byte()
		if op == opEnd {
			l.trailer()
			break
		}
		l.item(op)
	}
	if l.visitErr != nil {
		return Extras{}, l.visitErr
	}
	if l.Err != nil {
		return Extras{}, fmt.Errorf("RDB data at offset %d: %w", l.Offset(), l.Err)
	}
	return l.extras, nil
}

type loader struct {
	rdbio.Decoder
	data     *keyspace.Keyspace
	visit    func(Key) error
	visitErr error
	extras   Extras
	series   map[string]func([]byte) error
	db       int
	// deadline belongs to the next key.
	deadline int64
	key      []byte
	// staged holds a value until it is complete, and stored is its place in data.
	staged *keyspace.Value
	stored keyspace.Value
}

func (l *loader) header() {
	header := string(l.Raw(nil, len("REDIS0000")))
	digits, isRDB := strings.CutPrefix(header, "REDIS")
	if !isRDB {
		digits, isRDB = strings.CutPrefix(header, "VALKEY")
	}
	version, err := strconv.Atoi(digits)
	switch {
	case !isRDB || err != nil:
		l.Fail("%q is not the start of a snapshot", header)
	case !rdbio.IsKnownVersion(version):
		l.Fail("version %d is not one that this release reads", version)
	}
	l.Version = version
}

func (l *loader) trailer() {
	computed := l.Settle()
	if l.Version < firstChecksumVersion {
		return
	}
	// A server with "rdbchecksum no" writes zero.
	if stored := l.Uint(8); stored != 0 && stored != computed {
		l.Fail("the checksum is %016x, but the data gives %016x", stored, computed)
	}
	l.Settle()
}

func (l *loader) item(op byte) {
	switch op {
	case opSelectDB:
		db := l.Length()
		if db >= uint64(l.data.Databases()) && (l.visit == nil || db > math.MaxInt32) {
			l.Fail("there is a database %d, but this node has only %d: raise databases or, in a cluster, cluster-databases", db, l.data.Databases())
		}
		l.db = int(db)
	case opDeadlineMillis:
		l.deadline = max(int64(l.Uint(8)), 1)
	case opDeadlineSeconds:
		l.deadline = max(rdbio.Signed(l.Uint(4), 32)*1000, 1)
	case rdbio.OpAux:
		name := string(l.String(&l.First))
		if text, take := l.String(&l.First), l.series[name]; take == nil {
			l.extras.Aux[name] = string(text)
		} else if l.Err == nil {
			l.Err = take(text)
		}
	case opFunction:
		l.extras.Functions = append(l.extras.Functions, l.String(new([]byte)))
	case opModuleAux:
		refuseModule(&l.Decoder, l.Length())
	case opForeign:
		readForeign(&l.Decoder)
	case opFrequency:
		l.Byte()
	case opIdle:
		l.SkipLengths(1)
	case opResizeDB:
		l.SkipLengths(2)
	case opSlotInfo:
		l.SkipLengths(3)
	default:
		l.entry(rdbio.Code(op))
	}
}

func (l *loader) entry(code rdbio.Code) {
	name, deadline := l.String(&l.key), l.deadline
	l.deadline = 0
	switch readValue(&l.Decoder, code, l.staged); {
	case l.Err != nil:
		l.Err = fmt.Errorf("key %.100q: %w", name, l.Err)
	case types.Of(l.staged).IsEmpty(l.staged):
		// All its fields have expired, or an old server saved it so.
	case deadline != 0 && deadline <= l.Now:
	case l.visit != nil:
		l.visitErr = l.visit(Key{DB: l.db, Name: name, Deadline: deadline, Value: l.staged})
		l.Err = l.visitErr
	default:
		key := l.data.Locate(name)
		if l.data.Find(l.db, key, &l.stored) {
			l.Fail("key %.100q comes twice", name)
			return
		}
		l.data.Insert(l.db, key, l.staged.Kind(), len(l.staged.Payload()), deadline, &l.stored)
		l.stored.Take(l.staged)
	}
}
