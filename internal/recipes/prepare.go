package recipes

import (
	"slices"
	"strings"

	"gpusweep/internal/plan"
)

func (g *rendering) download(repo, kind, dir string) {
	g.out.Downloads = append(g.out.Downloads, plan.Download{Repo: repo, Type: kind, Dir: dir, Timeout: plan.In(downloadTimeout)})
}

func step(name string, commands ...[]string) plan.Step {
	return plan.Step{Name: name, Commands: commands, Timeout: plan.In(stepTimeout)}
}

func (g *rendering) pip(packages, options []string) {
	g.installs = append(g.installs, step("install "+strings.Join(packages, " "),
		slices.Concat([]string{"python3", "-m", "pip", "install"}, options, packages)))
}

// patch applies a unified diff to the image's Python packages. One that does
// not apply fails the attempt: an unpatched engine would give a wrong number.
func (g *rendering) patch(v *value) {
	name := "patches/" + g.text(v)
	file, ok := g.recipe.library.files[name]
	if !ok {
		g.out.Missing.Addf(v.pos, "the recipe needs %s, which is not shipped; put it in a directory and pass that as --recipes", name)
	}
	g.out.Files[name] = plan.Literal(file.Content)
	apply := []string{"patch", "--force", "--strip=1", "--directory=" + plan.SitePackages, "--input=" + plan.ResultDir + "/" + name}
	s := step("apply "+name, slices.Concat(apply, []string{"--dry-run"}), apply)
	s.Unless = slices.Concat(apply, []string{"--dry-run", "--reverse"})
	g.out.Prepare = append(g.out.Prepare, s)
}

// prepare puts the installs after the patches, and checks the imports last.
func (g *rendering) prepare() {
	g.out.Prepare = append(g.out.Prepare, g.installs...)
	if len(g.imports) > 0 {
		code := "import " + strings.Join(g.imports, ", ")
		g.out.Prepare = append(g.out.Prepare, step(code, []string{"python3", "-c", code}))
	}
}
