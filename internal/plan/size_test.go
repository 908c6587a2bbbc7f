package plan_test

import (
	"reflect"
	"strings"
	"testing"

	"gpusweep/internal/plan"
)

// fillTexts puts a text into every string under a value, giving each list and map one item. It returns how many.
func fillTexts(v reflect.Value, text string) (count int) {
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
		return 1
	case v.Type() == reflect.TypeFor[[]byte]():
		v.SetBytes([]byte(text))
		return 1
	case v.Type() == reflect.TypeFor[map[string]string]():
		v.Set(reflect.ValueOf(map[string]string{text: text}))
		return 2
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return fillTexts(v.Elem(), text)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		return fillTexts(v.Index(0), text)
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			count += fillTexts(field, text)
		}
	}
	return count
}

func TestTextBytesCountsEveryTextOfAMember(t *testing.T) {
	const length = 10_000
	p := plan.Plan{Member: new(plan.Member)}
	want := fillTexts(reflect.ValueOf(p.Member).Elem(), strings.Repeat("x", length))
	if got := p.TextBytes() / length; got != want {
		t.Errorf("%d of the member's %d texts are counted", got, want)
	}
}
