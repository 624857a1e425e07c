package cli

import "testing"

func TestADurationMayHaveDays(t *testing.T) {
	for text, want := range map[string]string{"7d": "7d", "6h": "6h", "1d12h": "36h", "48h": "2d", "90s": "1m30s", "7": "", "d": "", "-1d": "", "1d-23h": "", "0d": "", "5ms": "", "99999d": ""} {
		var d longDuration
		if err := d.Set(text); (err == nil) != (want != "") || err == nil && d.String() != want {
			t.Errorf("%q is %v: %v", text, &d, err)
		}
	}
}
