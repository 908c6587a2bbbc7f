package load

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"math/bits"

	"gpusweep/internal/load/trace"
)

// startTime is the recorded moment at which a lane joins its first trace:
// somewhere in the middle half, exactly where AgentX would.
func startTime(t *trace.Trace, lane int) float64 {
	return t.First + (0.25+0.5*startDraw(t.ID, lane))*(t.Last-t.First)
}

func startDraw(traceID string, lane int) float64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "42:%s:%d", traceID, lane))
	return numpyUniform(binary.BigEndian.Uint64(sum[:]))
}

// numpyUniform is the first double of NumPy's default_rng(seed): PCG64 with
// the XSL-RR output function, which is not the PCG of math/rand/v2.
func numpyUniform(seed uint64) float64 {
	words := seedSequence(seed)
	uint128 := func(high, low uint64) *big.Int {
		n := new(big.Int).SetUint64(high)
		return n.Lsh(n, 64).Or(n, new(big.Int).SetUint64(low))
	}
	multiplier := uint128(0x2360ed051fc65da4, 0x4385df649fccf645)
	increment := uint128(words[2]<<1|words[3]>>63, words[3]<<1|1)
	state := new(big.Int).Add(increment, uint128(words[0], words[1]))
	for range 2 { // once to finish seeding, once to draw
		state.Mul(state, multiplier)
		state.Add(state, increment)
		state.And(state, uint128(math.MaxUint64, math.MaxUint64))
	}
	b := state.FillBytes(make([]byte, 16))
	high := binary.BigEndian.Uint64(b)
	low := binary.BigEndian.Uint64(b[8:])
	output := bits.RotateLeft64(high^low, -int(high>>58))
	return float64(output>>11) / (1 << 53) // its top 53 bits, as a fraction
}

// seedSequence spreads a seed over 256 bits as NumPy's SeedSequence does.
func seedSequence(seed uint64) (words [4]uint64) {
	hasher := func(key, multiplier uint32) func(uint32) uint32 {
		return func(v uint32) uint32 {
			v ^= key
			key *= multiplier
			v *= key
			return v ^ v>>16
		}
	}
	in := hasher(0x43b0d7e5, 0x931e8875)
	out := hasher(0x8b51f9dd, 0x58f38ded)
	pool := [4]uint32{in(uint32(seed)), in(uint32(seed >> 32)), in(0), in(0)}
	for from := range pool {
		for to := range pool {
			if from != to {
				v := 0xca01f9dd*pool[to] - 0x4973f715*in(pool[from])
				pool[to] = v ^ v>>16
			}
		}
	}
	for i := range 8 {
		words[i/2] |= uint64(out(pool[i%4])) << (32 * (i % 2))
	}
	return words
}
