package load

import (
	"math/rand/v2"
	"regexp"
	"strings"
)

// Prompts are cut from text that looks like an agent's context (code, logs and
// prose), because expert routing and draft acceptance depend on the content.
var (
	// In a line, @n stands for a noun, @v for a verb, @a for an adjective and @d for a number.
	poolLines = []string{
		"def @v_@n(self, @n, @n=None):\n    if not @n:\n" +
			"        raise ValueError(\"no @n to @v\")\n    return self.@n.@v(@n)\n",
		"for @n in @ns:\n    if @n.@n is not None and len(@n) > @d:\n        yield @v(@n)\n",
		"func (s *store) @v(ctx context.Context, @n string) error {\n" +
			"\tif err := s.@n.@v(ctx); err != nil {\n\t\treturn err\n\t}\n\treturn nil\n}\n",
		"export const @n = await @v(@n, { @n: @d, @n: true });\n",
		"static int @v_@n(struct @n *@n, size_t @n) { return @n ? @d : -1; }\n",
		"select @n, count(*) from @ns where @n_id = @d group by @n order by @n desc;\n",
		"from @n.@n import @v_@n as @v\n",
		"@d:@d:@d INFO @n.py:@d failed to @v the @a @n after @d ms, will @v again\n",
		"  File \"src/@n/@n.py\", line @d, in @v_@n\nKeyError: the @n has no @a @n\n",
		"tests/test_@n.py::test_@v_@a_@n PASSED with @d warnings in @d seconds\n",
		"{\"@n\": \"@a @n\", \"@n_count\": @d, \"message\": \"could not @v the @n\"}\n",
		"// We @v the @n first so that the @a @n does not @v a @a @n.\n",
		"I will @v the @a @n and then @v each @n to see why the @n is @a. ",
		"The @n should @v when its @n is @a, but it seems to @v the @a @n instead. ",
		"Please @v the @n in this @n and make sure that no @a @n is left.\n",
	}
	poolWords = map[string][]string{
		"@n": strings.Fields("user file path config request response token buffer index value result session " +
			"client server cache queue worker table record schema handler module package branch " +
			"commit option header stream message event task model layer"),
		"@v": strings.Fields("read write parse load save check build merge update " +
			"delete create render fetch send close open reset encode retry validate"),
		"@a": strings.Fields("empty invalid missing current previous default remote local stale " +
			"shared pending nested optional large"),
		"@d": strings.Fields("0 1 2 3 8 10 16 24 42 59 64 100 128 200 404 500 1024"),
	}
	poolSlot = regexp.MustCompile(`@[nvad]`)

	// shortWords are single tokens, with their leading space, in most
	// vocabularies. Calibration keeps those that really are.
	shortWords = strings.Fields("an as at be by do go he if in is it me my no of on or so to up us we id fn db " +
		"io ip os re el en de la the and for not you are all can new one out set get use may now " +
		"how any run add end key map log var let int def try has was")
	// separators are further such words, which the pool does not use.
	separators = strings.Fields("oh hi ok zoo jazz qu")
)

const poolLineCount = 1200

// poolAtoms returns the pool cut before every space that lies between two
// letters. Byte-pair tokenizers do not merge across such a cut, so the token
// counts of atoms add up.
func poolAtoms() (atoms []string) {
	rng := rand.New(rand.NewPCG(1, 1))
	var b strings.Builder
	for range poolLineCount {
		b.WriteString(poolSlot.ReplaceAllStringFunc(poolLines[rng.IntN(len(poolLines))], func(slot string) string {
			return poolWords[slot][rng.IntN(len(poolWords[slot]))]
		}))
	}
	text := b.String()
	start := 0
	for i := 1; i+1 < len(text); i++ {
		if text[i] == ' ' && isLetter(text[i-1]) && isLetter(text[i+1]) {
			if start > 0 {
				atoms = append(atoms, text[start:i])
			}
			start = i
		}
	}
	return atoms
}

func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }
