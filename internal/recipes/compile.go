package recipes

import (
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/vm"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/yamlfile"
)

// A compiler checks every branch of a recipe, taken or not, so that a mistake
// is found at submission and not at some later concurrency.
type compiler struct {
	*Recipe
	scope    scope
	problems *yamlfile.Problems
}

var (
	identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	moduleName = regexp.MustCompile(`^[A-Za-z_][\w.]*$`)
)

func (r *Recipe) compile(problems *yamlfile.Problems) {
	r.programs = map[string]*vm.Program{}
	c := compiler{r, newScope(job.Point{}, node.Facts{}), problems}
	switch f := &r.file; {
	case f.Has("engine") == f.Has("command"):
		problems.Addf(f.Pos, "a recipe needs either an engine or a command")
	case f.Has("engine") && !slices.Contains([]string{vllm, sglang, script}, f.Engine):
		problems.Addf(f.At("engine"), "engine %q is not vllm, sglang or script; write its command instead", f.Engine)
	case f.Has("command") && len(f.Command) == 0:
		problems.Addf(f.At("command"), "command may not be empty")
	}
	for _, part := range r.parts {
		for _, v := range part.Vars {
			c.variable(v)
		}
	}
	c.values(r.file.Command)
	for _, part := range r.parts {
		c.layer(part.Pos, &part.layer)
		for _, o := range part.Offload {
			c.offload(&o.Value)
		}
		c.evaluation(part.Eval)
		c.waivers(part.Waive)
	}
}

func (c *compiler) variable(v yamlfile.Entry[value]) {
	if _, taken := c.scope[v.Key]; taken || !identifier.MatchString(v.Key) {
		c.problems.Addf(v.Pos, "variable %q must be a new name of letters, digits and underscores", v.Key)
		return
	}
	c.value(&v.Value)
	c.unused = append(c.unused, v)
	c.scope[v.Key] = nil
	text, _ := v.Value.sole()
	if v.Value.literal != nil {
		c.scope[v.Key] = native(v.Value.literal)
	} else if program := c.programs[text]; program != nil {
		if t := program.Node().Type(); slices.Contains([]reflect.Kind{reflect.Int, reflect.Bool, reflect.String}, t.Kind()) {
			c.scope[v.Key] = reflect.Zero(t).Interface()
		}
	}
}

func (c *compiler) layer(pos yamlfile.Pos, l *layer) {
	for _, g := range l.Require {
		c.condition(g.That)
	}
	for _, e := range l.Env {
		if !identifier.MatchString(e.Key) {
			c.problems.Addf(e.Pos, "%q is not the name of an environment variable", e.Key)
		}
	}
	for _, f := range l.Flags {
		if err := checkOwner(c.file.Engine, f.Key); err != nil && (f.Key != servedNameFlag || f.Value.literal != nil || f.Value.parts != nil) {
			c.problems.Addf(f.Pos, "%v", err)
		}
	}
	for _, module := range l.Imports {
		if !moduleName.MatchString(module) {
			c.problems.Addf(pos, "import %q is not the name of a Python module", module)
		}
	}
	for _, p := range l.Patches {
		if p.literal == nil {
			c.problems.Addf(p.pos, "a patch is named by its file, without expressions")
		}
	}
	c.fields(l.Env)
	c.flags(l.Flags)
	c.value(l.DCP)
	c.installs(l.Install)
	if l.Speculation != nil {
		c.speculation(l.Speculation)
	}
	if l.Load != nil {
		c.value(l.Load.Corpus)
		c.value(l.Load.MaxContext)
	}
	for _, w := range l.When {
		c.condition(w.If)
		c.layer(w.If.pos, &w.layer)
		if w.Else != nil {
			c.layer(w.If.pos, w.Else)
		}
	}
}

// canonicalFlag spells a flag as vLLM reads it: "--a_b.c_d" is a key of "--a-b".
func canonicalFlag(flag string) string {
	name, _, _ := strings.Cut(flag, ".")
	return strings.ReplaceAll(name, "_", "-")
}

func (c *compiler) flags(flags yamlfile.Map[value]) {
	for _, f := range flags {
		if !strings.HasPrefix(f.Key, "-") || strings.ContainsAny(f.Key, " =") {
			c.problems.Addf(f.Pos, "%q is not a flag; write --name: value", f.Key)
		}
		if _, err := strconv.Atoi(f.Value.literal.String()); err == nil && strings.HasSuffix(f.Key, "port") {
			c.problems.Addf(f.Pos, "port-clash: a fixed port may be taken; write ${PORT_NAME}, and the node picks one")
		}
	}
	c.fields(flags)
}

func (c *compiler) fields(m yamlfile.Map[value]) {
	for i := range m {
		c.value(&m[i].Value)
	}
}

func (c *compiler) values(values []value) {
	for i := range values {
		c.value(&values[i])
	}
}

func (c *compiler) value(v *value) {
	if v == nil {
		return
	}
	for i := 1; i < len(v.parts); i += 2 {
		c.expression(v.pos, v.parts[i])
	}
	c.values(v.items)
	c.fields(v.fields)
}

func (c *compiler) condition(cond condition) { c.expression(cond.pos, cond.text, expr.AsBool()) }

func (c *compiler) expression(pos yamlfile.Pos, text string, options ...expr.Option) {
	program, err := c.scope.compile(text, options...)
	if err != nil {
		c.problems.Addf(pos, "%s: %v", text, err)
	}
	if c.programs[text] = program; program != nil {
		c.unused = slices.DeleteFunc(c.unused, func(v yamlfile.Entry[value]) bool {
			return ast.Find(program.Node(), func(n ast.Node) bool {
				name, ok := n.(*ast.IdentifierNode)
				return ok && name.Value == v.Key
			}) != nil
		})
	}
}
