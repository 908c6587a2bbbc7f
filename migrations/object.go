package migrations

import (
	"encoding/json"
	"fmt"
)

// An object is a JSON object of which a migration changes some members, and keeps the others whatever they are.
type object map[string]json.RawMessage

// get decodes a member, if the object has it.
func (o object) get(name string, into any) error {
	if o[name] == nil {
		return nil
	}
	if err := json.Unmarshal(o[name], into); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (o object) set(name string, value any) (err error) {
	o[name], err = json.Marshal(value)
	return err
}

// with sets a member, and returns the object.
func (o object) with(name string, value any) (object, error) { return o, o.set(name, value) }

// edit changes a member that is itself an object, if there is one.
func (o object) edit(name string, change func(object) error) error {
	var inner object
	if err := o.get(name, &inner); err != nil || inner == nil {
		return err
	}
	if err := change(inner); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return o.set(name, inner)
}
