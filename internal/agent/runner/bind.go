package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/plan"
	"gpusweep/internal/process"
)

// expand fills the placeholders in a text of the plan.
func (r *run) expand(ctx context.Context, text string) (string, error) {
	for _, d := range r.plan.Downloads { // a draft model may be staged elsewhere
		if d.Dir == plan.ModelsDir+"/"+path.Base(d.Repo) {
			whole := regexp.MustCompile(regexp.QuoteMeta(d.Dir) + `($|[^\w.-])`)
			text = whole.ReplaceAllStringFunc(text, func(match string) string { return plan.Literal(r.site.model(d.Repo)) + match[len(d.Dir):] })
		}
	}
	return plan.Expand(text, func(name string) (value string, err error) {
		if value, ok := r.bound[name]; ok {
			return value, nil
		}
		if value, err = r.choose(ctx, name); err == nil {
			r.bound[name] = value
		}
		return value, err
	})
}

func (r *run) choose(ctx context.Context, name string) (string, error) {
	switch name {
	case plan.ModelPath:
		return r.site.model(r.plan.Point.Model), nil
	case plan.ModelsDir:
		return r.site.ModelsDir, nil
	case plan.DatasetsDir:
		return r.site.DatasetsDir, nil
	case plan.ResultDir:
		return filepath.Abs(r.dir.Path(rundir.FilesDir))
	case plan.Workspace:
		return filepath.Abs(r.dir.Path(rundir.WorkspaceDir))
	case plan.GPUs, plan.ROCrGPUs:
		ids := make([]string, r.plan.Needs.GPUs)
		for i := range ids {
			ids[i] = strconv.Itoa(i)
		}
		return strings.Join(ids, ","), nil
	case plan.SitePackages:
		out, err := process.Output(ctx, time.Minute, "python3", "-c", `import sysconfig; print(sysconfig.get_path("purelib"))`)
		return strings.TrimSpace(string(out)), err
	}
	if plan.IsPort(name) {
		return r.freePort()
	}
	return "", errors.New("this agent does not know the placeholder; upgrade it")
}

// freePort picks below the kernel's ephemeral range, so that no outgoing
// connection takes the port in the minutes before the server binds it.
func (r *run) freePort() (string, error) {
	for range 100 {
		port := strconv.Itoa(15000 + rand.IntN(14000))
		if l, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			if l.Close() == nil && !slices.Contains(slices.Collect(maps.Values(r.bound)), port) {
				return port, nil
			}
		}
	}
	return "", errors.New("found no free port")
}

// command prepares a command of the plan, and logs it as it will run.
func (r *run) command(ctx context.Context, p plan.Process) (*exec.Cmd, error) {
	words := make([]string, 0, len(p.Env)+len(p.Argv))
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		value, err := r.expand(ctx, p.Env[name])
		if err != nil {
			return nil, err
		}
		words = append(words, name+"="+value)
	}
	for _, arg := range p.Argv {
		arg, err := r.expand(ctx, arg)
		if err != nil {
			return nil, err
		}
		words = append(words, arg)
	}
	env, argv := words[:len(p.Env)], words[len(p.Env):]
	if len(argv) == 0 {
		return nil, fmt.Errorf("the plan has an empty command for %s", p.Name)
	}
	r.commands = append(r.commands, fmt.Sprintf("%.16000s", plan.CommandLine(words)))
	r.logf("$ %s", plan.CommandLine(words))
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = string(r.dir), r.log, r.log
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(p.Unset, name)
	}), append(r.site.env(), env...)...)
	return cmd, nil
}

// call runs a command of the plan to its end, in dir if that is set.
func (r *run) call(ctx context.Context, dir string, argv []string) error {
	cmd, err := r.command(ctx, plan.Process{Argv: argv})
	if err != nil {
		return err
	}
	cmd.Dir = cmp.Or(dir, cmd.Dir)
	return process.Run(ctx, cmd)
}
