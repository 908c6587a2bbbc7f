package inferencex

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf16"
)

// fingerprint identifies a row apart from its concurrency. It is InferenceX's
// recipe-fingerprint, so it hashes the JSON that Python would write.
func (r Row) fingerprint() string {
	r.Fingerprint = ""
	r.Priority = nil
	text, _ := r.MarshalJSON() // strings and numbers always marshal
	var fields map[string]any  // marshalling a map sorts its keys, at every depth
	_ = json.Unmarshal(text, &fields)
	delete(fields, "conc")
	delete(fields, "exp-name")
	var sorted bytes.Buffer
	encoder := json.NewEncoder(&sorted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(fields)
	return fmt.Sprintf("%x", sha256.Sum256(escapeAsPython(bytes.TrimSpace(sorted.Bytes()))))
}

// escapeAsPython writes each character of JSON beyond ASCII as its UTF-16 escapes.
func escapeAsPython(text []byte) []byte {
	ascii := make([]byte, 0, len(text))
	for _, unit := range utf16.Encode(bytes.Runes(text)) {
		if unit < 0x7f {
			ascii = append(ascii, byte(unit))
		} else {
			ascii = fmt.Appendf(ascii, `\u%04x`, unit)
		}
	}
	return ascii
}

// trim keeps the lowest concurrency of each arm, and every eval.
func trim(rows []Row) []Row {
	kept := []Row{}
	places := map[string]int{} // of each arm in kept
	for _, row := range rows {
		switch {
		case row.EvalOnly: // kept as it is
		case row.Multinode() && row.SrtRecipe == "":
			row.Concs = []int{slices.Min(row.Concs)}
		default:
			if row.Multinode() {
				row.Concs = []int{slices.Min(row.Concs)}
				row.EvalConc = min(row.EvalConc, row.Concs[0])
			}
			key := row.topology()
			if i, seen := places[key]; seen {
				lower, higher := kept[i], row
				if row.highestConc() < lower.highestConc() {
					lower, higher = row, lower
				}
				if row.SrtRecipe != "" && higher.RunEval && !lower.RunEval { // the generator of these keeps the eval
					lower.markEval(higher.EvalFramework, higher.EvalSuite)
				}
				kept[i] = lower
				continue
			}
			places[key] = len(kept)
		}
		kept = append(kept, row)
	}
	return kept
}
