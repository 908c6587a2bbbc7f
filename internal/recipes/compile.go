package recipes

import (
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/vm"

	"gpusweep/internal/job"
	"gpusweep/internal/yamlfile"
)

// A compiler checks every branch of a recipe, taken or not, so that a mistake
// is found at submission and not at some later concurrency.
type compiler struct {
	*Recipe
	problems yamlfile.Problems
	// scope is what the next expression can read. Those that decide how a point
	// speculates get earlyScope, which lacks the names that follow from that.
	scope      scope
	earlyScope scope
	// engineInDoubt says that a mistake in the engine has been reported, so what depends on it is not checked.
	engineInDoubt bool
}

var (
	identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	moduleName = regexp.MustCompile(`^[A-Za-z_][\w.]*$`)
)

func (r *Recipe) compile() yamlfile.Problems {
	r.programs = map[string]*vm.Program{}
	r.reads = map[string]bool{}
	allNames := slices.Collect(maps.Keys(builtInNames))
	c := &compiler{Recipe: r, scope: scope{}}
	c.scope.provide(allNames, scopeInputs{point: new(job.Point)})
	c.linkFragments()
	c.findEngine()
	c.variables()

	c.earlyScope = maps.Clone(c.scope)
	for _, name := range draftingNames {
		c.scope[name] = nil
	}
	c.values(r.file.Command)
	c.roles()
	for _, part := range r.parts {
		c.layer(part.Pos, &part.layer)
		for i := range part.Offload {
			c.offload(&part.Offload[i].Value)
		}
		c.evaluation(part.Eval)
		c.waivers(part.Waive)
	}
	readsAll := r.reads["$env"] // the expression library's name for the whole scope
	r.builtIns = slices.DeleteFunc(allNames, func(name string) bool { return !r.reads[name] && !readsAll })
	return c.problems
}

func (c *compiler) linkFragments() {
	c.sources = []yamlfile.File{{Name: identity(c.source.Name), Content: c.source.Content}}
	for _, use := range c.file.Use {
		name := use.literal.String()
		part, ok := c.library.fragments[name]
		if !ok {
			known := slices.Sorted(maps.Keys(c.library.fragments))
			c.problems.Addf(use.pos, "there is no fragments/%s.yaml%s", name, yamlfile.Suggest(name, known))
			continue
		}
		c.parts = append(c.parts, part)
		c.sources = append(c.sources, c.library.files[fragmentsDir+name+".yaml"])
	}
	c.parts = append(c.parts, &c.file.fragment)
}

// findEngine falls back on the command engine after a mistake, so that the other checks can go on.
func (c *compiler) findEngine() {
	file := &c.file
	c.engine = commandEngine
	earlier := len(c.problems)
	known, isKnown := engines[file.Engine]
	switch {
	case file.Has("engine") == file.Has("command"):
		c.problems.Addf(file.Pos, "a recipe needs either an engine or a command")
	case file.Has("command") && len(file.Command) == 0:
		c.problems.Addf(file.At("command"), "command may not be empty")
	case file.Has("engine") && !isKnown:
		c.problems.Addf(file.At("engine"), "engine %q is not one of %s; write its command instead",
			file.Engine, listKeys(engines))
	case isKnown:
		c.engine = known
	}
	c.engineInDoubt = len(c.problems) > earlier
}

// listKeys names the choices in an error message.
func listKeys[V any](choices map[string]V) string {
	return strings.Join(slices.Sorted(maps.Keys(choices)), ", ")
}

func (c *compiler) variables() {
	for _, part := range c.parts {
		for _, v := range part.Vars {
			_, inScope := c.scope[v.Key]
			if inScope || slices.Contains(draftingNames, v.Key) || !identifier.MatchString(v.Key) {
				c.problems.Addf(v.Pos, "variable %q must be a new name of letters, digits and underscores", v.Key)
				continue
			}
			c.value(&v.Value)
			c.scope[v.Key] = c.example(&v.Value)
		}
	}
}

// example returns something of the type that a compiled value will have, or nil if that is not known.
func (c *compiler) example(v *value) any {
	if v.literal != nil {
		return native(v.literal)
	}
	text, _ := v.wholeExpression()
	program := c.programs[text]
	if program == nil {
		return nil
	}
	resultType := program.Node().Type()
	switch resultType.Kind() {
	case reflect.Int, reflect.Bool, reflect.String:
		return reflect.Zero(resultType).Interface()
	default:
		return nil
	}
}

func (c *compiler) layer(pos yamlfile.Pos, l *layer) {
	for _, g := range l.Require {
		c.condition(g.That)
	}
	c.earlyValue(l.DCP)
	c.environment(l.Env)
	c.serverFlags(l.Flags)
	c.files(l.Files)
	c.installs(l.Install)
	for _, module := range l.Imports {
		if !moduleName.MatchString(module) {
			c.problems.Addf(pos, "import %q is not the name of a Python module", module)
		}
	}
	for _, p := range l.Patches {
		if p.literal == nil {
			c.problems.Addf(p.pos, "a patch is named by its file, without expressions")
		}
		c.patches = append(c.patches, p.literal.String())
	}
	if l.Speculation != nil {
		c.speculation(l.Speculation)
	}
	if l.Load != nil {
		c.value(l.Load.Corpus)
		c.value(l.Load.MaxContext)
	}
	for i := range l.When {
		when := &l.When[i]
		c.condition(when.If)
		c.layer(when.If.pos, &when.layer)
		if when.Else != nil {
			c.layer(when.If.pos, when.Else)
		}
	}
}

func (c *compiler) environment(env yamlfile.Map[value]) {
	for _, variable := range env {
		if !identifier.MatchString(variable.Key) {
			c.problems.Addf(variable.Pos, "%q is not the name of an environment variable", variable.Key)
		}
	}
	c.fields(env)
}

func (c *compiler) files(files yamlfile.Map[value]) {
	for _, file := range files {
		if !filepath.IsLocal(file.Key) {
			c.problems.Addf(file.Pos, "%q must be a path inside ${RESULT_DIR}", file.Key)
		}
	}
	c.fields(files)
}

func (c *compiler) serverFlags(flags yamlfile.Map[value]) {
	for _, flag := range flags {
		if flag.Key == servedNameFlag && flag.Value.isNull() {
			continue // a recipe may leave the name out, though it may not choose one
		}
		if err := c.engine.checkFlag(flag.Key); err != nil {
			c.problems.Addf(flag.Pos, "%v", err)
		}
	}
	c.flags(flags)
}

func (c *compiler) flags(flags yamlfile.Map[value]) {
	for _, flag := range flags {
		if !strings.HasPrefix(flag.Key, "-") || strings.ContainsAny(flag.Key, " =") {
			c.problems.Addf(flag.Pos, "%q is not a flag; write --name: value", flag.Key)
		}
		_, err := strconv.Atoi(flag.Value.literal.String())
		if err == nil && strings.HasSuffix(flag.Key, "port") {
			c.problems.Addf(flag.Pos, "port-clash: a fixed port may be taken; write ${PORT_NAME}, and the node picks one")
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
		c.expression(c.scope, v.pos, v.parts[i])
	}
	c.values(v.items)
	c.fields(v.fields)
}

// earlyValue compiles a value that is needed before it is known how a point speculates.
func (c *compiler) earlyValue(v *value) {
	whole := c.scope
	c.scope = c.earlyScope
	c.value(v)
	c.scope = whole
}

func (c *compiler) condition(cond condition) {
	c.expression(c.earlyScope, cond.pos, cond.text, expr.AsBool())
}

func (c *compiler) expression(names scope, pos yamlfile.Pos, text string, options ...expr.Option) {
	program, err := names.compile(text, options...)
	if err != nil {
		c.problems.Addf(pos, "%s: %v", text, err)
		return
	}
	c.programs[text] = program
	root := program.Node()
	ast.Walk(&root, nameCollector(c.reads))
}
