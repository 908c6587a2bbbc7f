// Package failure reads a log and says what kind of failure it shows.
package failure

import (
	"bytes"
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"gpusweep/configs"
	"gpusweep/internal/job"
	"gpusweep/internal/yamlfile"
)

// The two classes that need no signature.
const (
	Healthy = "healthy"
	Unknown = "unknown"
)

// A rank is how much a line explains. The highest wins, then the earliest.
type rank int

const (
	fallout  rank = iota + 1 // says only that something else went wrong
	anyError                 // an exception that we do not know
	symptom                  // timeouts and dead workers, which follow most causes
	sign                     // points at a cause, but can be a bystander
	cause
	hardware // the kernel's report of a broken GPU
)

var rankNames = []string{"fallout", "error", "symptom", "sign", "cause", "hardware"}

func (r *rank) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	if *r = rank(slices.Index(rankNames, n.Value) + 1); *r == 0 {
		d.Errorf(n, "rank %q is not one of %s", n.Value, strings.Join(rankNames, ", "))
	}
}

type pattern struct{ *regexp.Regexp }

func (p *pattern) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	var text string
	var err error
	d.Value(n, &text)
	if p.Regexp, err = regexp.Compile("(?i)" + text); err != nil {
		d.Errorf(n, "%v", err)
	}
}

type signature struct {
	yamlfile.Source
	Class string `yaml:"class,required"`
	Rank  rank   `yaml:"rank"`
	// A line must hold one of Text, fit Match and not fit Unless.
	Text   []string `yaml:"text,required"`
	Match  pattern  `yaml:"match"`
	Unless pattern  `yaml:"unless"`
	// Loud counts the line even when it is logged as a warning, and Late even
	// after a requested shutdown.
	Loud bool `yaml:"loud"`
	Late bool `yaml:"late"`
}

type class struct {
	Blame  job.Blame  `yaml:"blame,required"`
	Action job.Action `yaml:"action,required"`
}

// A marker is text that changes how the lines round it are read.
type marker int

const (
	quote    marker = iota + 1 // the rest of the line is a user's text
	ready                      // the server survived everything before this
	served                     // the server survived any unknown error before this
	shutdown                   // what follows is the noise of stopping
)

type catalogFile struct {
	Classes    yamlfile.Map[class] `yaml:"classes"`
	Signatures []*signature        `yaml:"signatures"`
	Markers    struct {
		Quote    []string `yaml:"quote"`
		Ready    []string `yaml:"ready"`
		Served   []string `yaml:"served"`
		Shutdown []string `yaml:"shutdown"`
	} `yaml:"markers"`
}

// A Catalog holds the classes of failure and the signatures that show them.
type Catalog struct {
	classes    map[string]class
	signatures []*signature
	index      phraseIndex
}

// Load returns the built-in catalog extended by an operator's files, whose
// classes and signatures take precedence. Its error is a yamlfile.Problems.
func Load(extra ...yamlfile.File) (*Catalog, error) {
	c := &Catalog{classes: map[string]class{}}
	var problems yamlfile.Problems
	for _, file := range append(slices.Clone(extra), yamlfile.File{Name: "built-in signatures", Content: configs.Signatures}) {
		parsed, found := yamlfile.Decode[catalogFile](file)
		problems.Merge(found)
		if found == nil {
			c.add(file.Name, parsed, &problems)
		}
	}
	for _, s := range c.signatures {
		if _, ok := c.classes[s.Class]; !ok {
			problems.Addf(s.At("class"), "class %q is not defined%s", s.Class, yamlfile.Suggest(s.Class, slices.Sorted(maps.Keys(c.classes))))
		}
	}
	return c, problems.Err()
}

func (c *Catalog) add(name string, f catalogFile, problems *yamlfile.Problems) {
	for _, e := range f.Classes {
		if !slices.Contains([]job.Blame{job.BlameNode, job.BlameAmbiguous, job.BlameConfig, job.BlameInfrastructure, job.BlameNone}, e.Value.Blame) {
			problems.Addf(e.Pos, "blame must be node, ambiguous, config, infrastructure or none")
		}
		if !slices.Contains([]job.Action{job.Quarantine, job.Recheck, job.Score, job.Confirm, job.BackOff, job.NoAction}, e.Value.Action) {
			problems.Addf(e.Pos, "action must be quarantine, recheck, score, confirm, back-off or none")
		}
		c.classes[e.Key] = cmp.Or(c.classes[e.Key], e.Value)
	}
	index := func(pos yamlfile.Pos, texts []string, p phrase) {
		for _, text := range texts {
			if p.text = toLower(nil, []byte(text)); len(p.text) < keyLen {
				problems.Addf(pos, "text %q is shorter than %d characters", text, keyLen)
			} else {
				c.index.add(p)
			}
		}
	}
	for _, s := range f.Signatures {
		s.Rank = cmp.Or(s.Rank, cause)
		index(s.At("text"), s.Text, phrase{signature: len(c.signatures)})
		c.signatures = append(c.signatures, s)
	}
	for m, texts := range [][]string{quote: f.Markers.Quote, ready: f.Markers.Ready, served: f.Markers.Served, shutdown: f.Markers.Shutdown} {
		index(yamlfile.Pos{File: name}, texts, phrase{marker: marker(m)})
	}
}

// Finding returns a finding of a class with no evidence.
func (c *Catalog) Finding(class string) job.Finding {
	return job.Finding{Class: class, Blame: c.classes[class].Blame, Action: c.classes[class].Action}
}

// A phrase is literal text that stands for a marker or, failing that, a signature.
type phrase struct {
	text      []byte
	marker    marker
	signature int
}

const keyLen = 4

// A phraseIndex finds hundreds of phrases in one pass over a line, so that the
// slow regular expressions see only the few lines that might matter.
type phraseIndex [1 << 14][]phrase

func bucket(text []byte) uint32 {
	return (uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16 | uint32(text[3])<<24) * 0x9e3779b1 >> 18
}

func (x *phraseIndex) add(p phrase) { x[bucket(p.text)] = append(x[bucket(p.text)], p) }

// find appends the phrases in a lower-case line, in order, up to a quote.
func (x *phraseIndex) find(found []*phrase, line []byte) []*phrase {
	for ; len(line) >= keyLen; line = line[1:] {
		candidates := x[bucket(line)]
		for i := range candidates {
			if p := &candidates[i]; bytes.HasPrefix(line, p.text) {
				if found = append(found, p); p.marker == quote {
					return found
				}
			}
		}
	}
	return found
}

func toLower(dst, text []byte) []byte {
	dst = append(dst[:0], text...)
	for i, c := range dst {
		if c-'A' < 26 {
			dst[i] = c | 0x20
		}
	}
	return dst
}
