package recipes

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/types"
	"github.com/expr-lang/expr/vm"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/yamlfile"
)

// Expressions have no loops and no local variables, so these bounds on their
// size and on their results bound their time and memory too.
const (
	maxExprNodes = 200
	maxListLen   = 16_384
	maxValueSize = 100_000 // bytes; Linux refuses an argument above 128 KiB
)

// A scope is everything that an expression can reach, by name. Its values are
// as loose as the expression library needs them to be.
type scope map[string]any

func newScope(p job.Point, host node.Facts) scope {
	var backend job.Component
	if p.Backend != nil {
		backend = *p.Backend
	}
	return scope{
		"model": plan.Literal(p.Model), "model_prefix": plan.Literal(p.ModelPrefix), "served_name": "", "eval_limit": 0,
		"image": plan.Literal(p.Image),
		"tp":    p.TP, "pp": p.PP, "ep": p.EP, "dcp": p.DCP, "pcp": p.PCP, "dp_attn": p.DPAttn, "conc": p.Conc,
		"isl": p.ISL, "osl": p.OSL, "max_model_len": p.MaxModelLen, "spec": p.Speculates(), "eval": p.EvalOnly || p.RunEval,
		"offload": plan.Literal(p.Offload()), "offload_version": plan.Literal(backend.Version), "dram_gb": p.DRAMGB,
		"host": scope{"mec_firmware": host.MECFirmware, "rdma": host.RDMA},

		"div": divide, "steps": steps, "powers_of_two": powersOfTwo,
	}
}

func divide(a, b int) (int, error) {
	if b == 0 {
		return 0, errors.New("division by zero")
	}
	return a / b, nil
}

func steps(from, to, by int) ([]int, error) {
	if by <= 0 || from < 0 || to > 1<<31 || to > from && (to-from)/by >= maxListLen {
		return nil, fmt.Errorf("steps(%d, %d, %d) needs a positive step and at most %d values", from, to, by, maxListLen)
	}
	values := []int{}
	for n := from; n <= to; n += min(by, 1<<32) {
		values = append(values, n)
	}
	return values, nil
}

func powersOfTwo(from, to int) []int {
	values := []int{}
	for n := 1; n > 0 && n <= to; n *= 2 {
		if n >= from {
			values = append(values, n)
		}
	}
	return values
}

var builtins = []string{"min", "max", "len", "int", "floor", "ceil", "string", "concat", "first"}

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
	if tree, err := parser.Parse(text); err == nil && ast.Find(tree.Node, unbounded) != nil {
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
