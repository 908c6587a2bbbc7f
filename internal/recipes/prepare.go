package recipes

import (
	"crypto/sha256"
	"fmt"
	"regexp"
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

func pip(packages, options []string) plan.Step {
	s := step("install "+strings.Join(packages, " "), plan.PipInstall(slices.Concat(options, packages)...))
	s.Online = true
	return s
}

func importing(modules ...string) []string {
	return []string{"python3", "-c", "import " + strings.Join(modules, ", ")}
}

func (c *compiler) installs(installs []install) {
	for _, i := range installs {
		if i.Has("pip") == i.Has("git") || i.Has("git") != i.Has("ref") || i.Has("git") != i.Has("build") || i.Has("git") && i.Has("options") {
			c.problems.Addf(i.Pos, "an install has either pip and its options, or git, ref and build")
		}
		if i.Has("unless-import") && !moduleName.MatchString(i.Unless) {
			c.problems.Addf(i.At("unless-import"), "%q is not the name of a Python module", i.Unless)
		}
		c.value(i.Ref)
		c.values(slices.Concat(append([][]value{i.Pip, i.Options}, i.Build...)...))
	}
}

// fixedRef matches a commit or a version tag, which unlike a branch stays put.
var fixedRef = regexp.MustCompile(`^([0-9a-f]{7,40}|v?\d+\.\d+.*)$`)

func (g *rendering) install(installs []install) {
	for _, i := range installs {
		packages := g.texts(i.Pip)
		s := pip(packages, g.texts(i.Options))
		loose := slices.DeleteFunc(slices.Clone(packages), func(p string) bool { return strings.Contains(p, "==") })
		if ref := g.text(i.Ref); i.Git != "" {
			s = step("build "+i.Git+" at "+ref, []string{"git", "clone", "--", i.Git, "."}, []string{"git", "checkout", ref, "--"})
			s.Dir, s.Timeout, s.Online = fmt.Sprintf("%s/build-%d", plan.ResultDir, len(g.installs)), plan.In(buildTimeout), true
			if s.Commands = append(s.Commands, g.commands(i.Build)...); !fixedRef.MatchString(ref) {
				loose = []string{i.Git + " at " + ref}
			}
		}
		if len(loose) > 0 {
			g.report(i.Pos, "unpinned", "%s can change between runs; pin a version or a commit", strings.Join(loose, ", "))
		}
		if i.Unless != "" {
			s.Unless = importing(i.Unless)
		}
		g.installs = append(g.installs, s)
	}
}

func (g *rendering) commands(lines [][]value) (commands [][]string) {
	for _, line := range lines {
		commands = append(commands, g.texts(line))
	}
	return commands
}

// patch applies a unified diff to the image's Python packages. One that does
// not apply fails the attempt: an unpatched engine would give a wrong number.
func (g *rendering) patch(v *value) {
	name := "patches/" + g.text(v)
	file, ok := g.recipe.library.files[name]
	if !ok {
		g.out.Errors.Addf(v.pos, "missing-file: the recipe needs %s, which is not shipped; put it in a directory and pass that as --recipes", name)
	}
	g.out.Patches[g.text(v)] = fmt.Sprintf("%x", sha256.Sum256([]byte(file.Content)))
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
		g.out.Prepare = append(g.out.Prepare, step("check imports", importing(g.imports...)))
	}
}
