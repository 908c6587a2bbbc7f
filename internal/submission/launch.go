package submission

import (
	"crypto/sha256"
	"fmt"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/recipes"
	"gpusweep/internal/recipes/gang"
)

// Launches returns the launch hash that each job's result would record. See plan.Plan.LaunchHash.
func (p *Prepared) Launches() ([]string, error) {
	library, err := recipes.Open(p.Recipes)
	if err != nil {
		return nil, fmt.Errorf("loading the sweep's recipes: %w", err)
	}
	gangs := &gangRenderer{options: p.Options, library: library, checkout: p.Copies}
	launches := make([]string, len(p.Jobs))
	for i := range p.Jobs {
		j := &p.Jobs[i]
		if j.Point.Multinode() {
			launches[i], err = gangs.launchHash(j)
		} else {
			launches[i], err = p.launchHash(library, j)
		}
		if err != nil {
			return nil, fmt.Errorf("rendering %s: %w", j.Config, err)
		}
	}
	return launches, nil
}

// launchHash renders a single-node job without a host's facts, which a submission does not know.
func (o Options) launchHash(library *recipes.Library, j *job.Job) (string, error) {
	recipe, err := library.Named(j.Recipe)
	if err != nil {
		return "", err
	}
	rendered, err := o.with(j.Variant).render(recipe, j.Point, node.Facts{})
	if err != nil {
		return "", err
	}
	return rendered.LaunchHash(), nil
}

// launchHash renders a multi-node job for the example hosts, and hashes the plans of all its members.
func (r *gangRenderer) launchHash(j *job.Job) (string, error) {
	r = r.with(j.Variant)
	l, err := r.launch(j.Point, &gang.Reader{Checkout: r.checkout}, nil)
	if err != nil {
		return "", err
	}
	plans, err := r.plans(l, j.Point.Conc)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	for _, member := range plans {
		hash.Write([]byte(member.LaunchHash()))
	}
	return fmt.Sprintf("%.12x", hash.Sum(nil)), nil
}
