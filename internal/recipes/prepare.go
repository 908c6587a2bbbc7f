package recipes

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpusweep/internal/launch"
	"gpusweep/internal/plan"
)

func (g *rendering) download(repo, kind, dir string) {
	download := plan.Download{Repo: repo, Type: kind, Dir: dir, Timeout: plan.In(launch.DownloadTimeout)}
	g.out.Downloads = append(g.out.Downloads, download)
}

func step(name string, commands ...[]string) plan.Step {
	return plan.Step{Name: name, Commands: commands, Timeout: plan.In(stepTimeout)}
}

func pip(packages, options []string) plan.Step {
	s := step("install "+strings.Join(packages, " "), plan.PipInstall(slices.Concat(options, packages)...))
	s.Online = true
	return s
}

// importing returns a command that succeeds if the modules can be imported.
func importing(modules ...string) []string {
	return []string{"python3", "-c", "import " + strings.Join(modules, ", ")}
}

func (c *compiler) installs(installs []install) {
	for _, i := range installs {
		fromPip := i.Has("pip") && !i.Has("git") && !i.Has("ref") && !i.Has("build")
		fromGit := i.Has("git") && i.Has("ref") && i.Has("build") && !i.Has("pip") && !i.Has("options")
		if !fromPip && !fromGit {
			c.problems.Addf(i.Pos, "an install has either pip and its options, or git, ref and build")
		}
		if i.Has("unless-import") && !moduleName.MatchString(i.Unless) {
			c.problems.Addf(i.At("unless-import"), "%q is not the name of a Python module", i.Unless)
		}
		c.values(i.Pip)
		c.values(i.Options)
		c.value(i.Ref)
		c.values(slices.Concat(i.Build...))
	}
}

func (g *rendering) install(installs []install) {
	for _, i := range installs {
		var s plan.Step
		if i.Git != "" {
			s = g.buildFromGit(i)
		} else {
			s = g.installFromPip(i)
		}
		if i.Unless != "" {
			s.Unless = importing(i.Unless)
		}
		g.installs = append(g.installs, s)
	}
}

const unpinnedMessage = "%s can change between runs; pin a version or a commit"

func (g *rendering) installFromPip(i install) plan.Step {
	packages := g.texts(i.Pip)
	var unpinned []string
	for _, name := range packages {
		if !strings.Contains(name, "==") {
			unpinned = append(unpinned, name)
		}
	}
	if unpinned != nil {
		g.report(i.Pos, "unpinned", unpinnedMessage, strings.Join(unpinned, ", "))
	}
	return pip(packages, g.texts(i.Options))
}

// fixedRef matches a commit or a version tag, which unlike a branch stays put.
var fixedRef = regexp.MustCompile(`^([0-9a-f]{7,40}|v?\d+\.\d+.*)$`)

func (g *rendering) buildFromGit(i install) plan.Step {
	ref := g.text(i.Ref)
	source := i.Git + " at " + ref
	if !fixedRef.MatchString(ref) {
		g.report(i.Pos, "unpinned", unpinnedMessage, source)
	}
	checkout := [][]string{{"git", "clone", "--", i.Git, "."}, {"git", "checkout", ref, "--"}}
	return plan.Step{
		Name:     "build " + source,
		Dir:      fmt.Sprintf("%s/build-%d", plan.ResultDir, len(g.installs)),
		Commands: append(checkout, g.commands(i.Build)...),
		Timeout:  plan.In(buildTimeout),
		Online:   true,
	}
}

func (g *rendering) commands(lines [][]value) [][]string {
	var commands [][]string
	for _, line := range lines {
		commands = append(commands, g.texts(line))
	}
	return commands
}

// A patch is a unified diff, as a plan holds it.
type patch struct {
	text string
	hash string
}

func newPatch(content string) patch {
	return patch{text: plan.Literal(content), hash: fmt.Sprintf("%x", sha256.Sum256([]byte(content)))}
}

// patch applies a unified diff to the image's Python packages. One that does
// not apply fails the attempt: an unpatched engine would give a wrong number.
func (g *rendering) patch(v *value) {
	name := g.text(v)
	file := patchesDir + name
	var diff patch
	if read, ok := g.recipe.library.patches[name]; ok {
		diff = read()
	} else {
		diff = newPatch("") // the plan can still be shown
		g.findings.Missing.Addf(v.pos,
			"missing-file: the recipe needs %s, which is not shipped; put it in a directory and pass that as --recipes", file)
	}
	g.out.Patches[name] = diff.hash
	g.out.Files[file] = diff.text

	apply := []string{
		"patch", "--force", "--strip=1", "--directory=" + plan.SitePackages, "--input=" + plan.ResultDir + "/" + file,
	}
	s := step("apply "+file, slices.Concat(apply, []string{"--dry-run"}), apply)
	s.Unless = slices.Concat(apply, []string{"--dry-run", "--reverse"})
	g.out.Prepare = append(g.out.Prepare, s)
}

// prepare adds the recipe's files, puts the installs after the patches, and checks the imports last.
func (g *rendering) prepare() {
	for _, file := range g.files {
		if _, taken := g.out.Files[file.key]; taken {
			g.failf(g.recipe.file.At("files"), "the file %s is also a patch, or a file of the eval; rename it", file.key)
		}
		g.out.Files[file.key] = file.value.String()
	}
	g.out.Prepare = append(g.out.Prepare, g.installs...)
	if len(g.imports) > 0 {
		g.out.Prepare = append(g.out.Prepare, step("check imports", importing(g.imports...)))
	}
}
