package recipes

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/types"
	"github.com/expr-lang/expr/vm"

	"gpusweep/internal/yamlfile"
)

// Expressions have no loops and no local variables, so these bounds on their
// size and on their results bound their time and memory too.
const (
	maxExprNodes = 200
	maxListLen   = 16_384
	maxValueSize = 100_000 // bytes; Linux refuses an argument above 128 KiB
)

// builtins are the functions of the expression library that a recipe may call.
var builtins = []string{"min", "max", "len", "int", "floor", "ceil", "string", "concat", "first", "sort"}

// types describes the scope by its values. A nil may turn out to be anything.
func (s scope) types() types.Map {
	m := types.Map{}
	for name, example := range s {
		switch example := example.(type) {
		case nil:
			m[name] = types.Any
		case scope:
			m[name] = example.types()
		default:
			m[name] = types.TypeOf(example)
		}
	}
	return m
}

// compile checks an expression against the names and types in scope.
func (s scope) compile(text string, options ...expr.Option) (*vm.Program, error) {
	options = append(options, expr.Env(s.types()), expr.MaxNodes(maxExprNodes), expr.DisableAllBuiltins())
	for _, name := range builtins {
		options = append(options, expr.EnableBuiltin(name))
	}
	tree, err := parser.Parse(text) // compiling reports a syntax error again
	if err == nil && ast.Find(tree.Node, unbounded) != nil {
		return nil, errors.New("an expression may not loop or use let; use vars, steps and powers_of_two")
	}
	program, err := expr.Compile(text, options...)
	if err != nil {
		cause := exprCause(err)
		if name, ok := strings.CutPrefix(cause, "unknown name "); ok {
			cause += yamlfile.Suggest(name, slices.Sorted(maps.Keys(s)))
		}
		return nil, errors.New(cause)
	}
	return program, nil
}

// unbounded reports whether a node could make an expression cost more than its size suggests.
func unbounded(n ast.Node) bool {
	switch n.(type) {
	case *ast.PredicateNode, *ast.VariableDeclaratorNode:
		return true
	}
	return false
}

// exprCause drops the library's own position and drawing from an error.
func exprCause(err error) string {
	if e, ok := errors.AsType[*file.Error](err); ok {
		return e.Message
	}
	return err.Error()
}

// A nameCollector notes the names that an expression reads.
type nameCollector map[string]bool

// Visit implements ast.Visitor.
func (names nameCollector) Visit(n *ast.Node) {
	if name, ok := (*n).(*ast.IdentifierNode); ok {
		names[name.Value] = true
	}
}
