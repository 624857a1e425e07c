package rdb

// opSlotImport, in Valkey's files only, says that the server was being sent some slots.
const opSlotImport = 243

// skipSlotImport passes over the name of the move and its ranges. The keys that have come so
// far are among the others, and if the move fails, the server's log deletes them.
func (l *loader) skipSlotImport() {
	l.String(&l.First)
	for ranges := l.Length(); ranges > 0 && l.Err == nil; ranges-- {
		l.SkipLengths(2)
	}
}
