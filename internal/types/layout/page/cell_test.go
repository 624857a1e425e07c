package page

import (
	"strconv"
	"testing"
)

func FuzzACellGivesItsTextBack(f *testing.F) {
	for _, text := range []string{"", "0", "-0", "007", "+1", "1.0", "9223372036854775808", string(make([]byte, 127)), string(make([]byte, 254))} {
		f.Add(text)
	}
	for shift := range 64 {
		for _, n := range []int64{1 << shift, 1<<shift - 1, -1 << shift, -1<<shift - 1, tinyCount - int64(shift)} {
			f.Add(strconv.FormatInt(n, 10))
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = text[:min(len(text), MaxInline)]
		cell := CellOf([]byte(text))
		record := make([]byte, 1+cell.BodyBytes(cell.Mark()))
		record[0] = cell.Mark()
		cell.PutBody(nil, record[1:], cell.Mark(), 0)
		for _, records := range [][]byte{record, append(record, make([]byte, 8)...)} {
			got := string(Single.Key(nil, records, 0).Text(new(Digits)))
			if got != text || Single.End(records, 0) != len(record) || Single.Find(nil, records, cell) != 0 {
				t.Errorf("%q is stored as %x, and read as %q", text, record, got)
			}
		}
	})
}
