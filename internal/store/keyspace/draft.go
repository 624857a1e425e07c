package keyspace

// A Draft is memory for one detached value after another, which then need not allocate.
type Draft struct {
	value Value
	// room takes the longest string that is not cut into pieces.
	room [headerBytes + 32<<10]byte
}

// InUse reports whether the latest value has yet to be removed.
func (d *Draft) InUse() bool { return !d.value.Removed() }

// NewValueIn is NewValue in a draft that is not in use.
func (k *Keyspace) NewValueIn(d *Draft, kind Kind) *Value {
	d.value = Value{entry: d.room[:headerBytes], keyEnd: headerBytes, arena: k.stripes[0].arena}
	d.value.setHeader(newHeader(kind, 0, 0))
	return &d.value
}
