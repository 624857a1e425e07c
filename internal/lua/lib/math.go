package lib

import (
	"math"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

func unary(f func(float64) float64) vm.Func {
	return func(t *thread) int { return t.Return(value.Float(f(t.NumberArg(1)))) }
}

// dyadic checks the second argument first, as Redis's compiler has it do.
func dyadic(f func(a, b float64) float64) vm.Func {
	return func(t *thread) int {
		b := t.NumberArg(2)
		return t.Return(value.Float(f(t.NumberArg(1), b)))
	}
}

func extreme(beats func(a, b float64) bool) vm.Func {
	return func(t *thread) int {
		best := t.NumberArg(1)
		for n := 2; n <= t.Count(); n++ {
			if candidate := t.NumberArg(n); beats(candidate, best) {
				best = candidate
			}
		}
		return t.Return(value.Float(best))
	}
}

const radiansPerDegree = float64(math.Pi) / 180

var mathLibrary = library{
	"abs": unary(math.Abs), "ceil": unary(math.Ceil), "floor": unary(math.Floor), "sqrt": unary(math.Sqrt),
	"exp": unary(math.Exp), "log": unary(math.Log), "log10": unary(log10),
	"sin": unary(math.Sin), "cos": unary(math.Cos), "tan": unary(math.Tan),
	"asin": unary(math.Asin), "acos": unary(math.Acos), "atan": unary(math.Atan), "atan2": dyadic(math.Atan2),
	"sinh": unary(math.Sinh), "cosh": unary(math.Cosh), "tanh": unary(math.Tanh),
	"fmod": dyadic(remainder), "mod": dyadic(remainder), "pow": dyadic(value.Power),
	"deg": unary(func(x float64) float64 { return x / radiansPerDegree }),
	"rad": unary(func(x float64) float64 { return x * radiansPerDegree }),
	"max": extreme(func(a, b float64) bool { return a > b }),
	"min": extreme(func(a, b float64) bool { return a < b }),
	"ldexp": func(t *thread) int {
		exponent := int(int32(t.IntArg(2)))
		return t.Return(value.Float(math.Ldexp(t.NumberArg(1), exponent)))
	},
	"frexp": func(t *thread) int {
		fraction, exponent := math.Frexp(t.NumberArg(1))
		return t.ReturnAll(value.Float(fraction), value.Int(exponent))
	},
	"modf": func(t *thread) int {
		whole, fraction := math.Modf(t.NumberArg(1))
		if math.IsInf(whole, 0) {
			fraction = math.Copysign(0, whole)
		}
		return t.ReturnAll(value.Float(whole), value.Float(fraction))
	},
}

func newMath(s *vm.State, random *generator) *vm.Table {
	table := s.NewLibrary(mathLibrary)
	s.Extend(table, library{"random": random.draw, "randomseed": random.seed})
	s.SetNamed(table, "pi", value.Float(math.Pi))
	s.SetNamed(table, "huge", value.Float(math.Inf(1)))
	return table
}

// remainder spares whole numbers math.Mod, which takes a round for each bit of the quotient.
func remainder(a, b float64) float64 {
	if x, y := int64(a), int64(b); float64(x) == a && float64(y) == b && x > 0 && y > 0 && max(x, y) < 1<<62 {
		return float64(x % y)
	}
	return math.Mod(a, b)
}

// log10 is exact at the powers of ten, where Go's is not, so that scripts can count digits with it.
func log10(x float64) float64 {
	result := math.Log10(x)
	if whole := math.Round(result); math.Abs(whole) < 300 && math.Pow10(int(whole)) == x {
		return whole
	}
	return result
}
