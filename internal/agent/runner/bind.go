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

// Ports are picked below the kernel's ephemeral range, so that no outgoing
// connection takes one in the minutes before the server binds it.
const (
	firstPort = 15000
	portCount = 14000
)

// expand fills the placeholders in a text of the plan. Each keeps the value that it first gets.
func (r *run) expand(ctx context.Context, text string) (string, error) {
	if r.member != nil {
		text = r.member.unmounted.Unmounted(text)
	}
	return plan.Expand(r.relocateModels(text), func(name string) (string, error) {
		if value, ok := r.bound[name]; ok {
			return value, nil
		}
		value, err := r.choose(ctx, name)
		if err != nil {
			return "", err
		}
		r.bound[name] = value
		return value, nil
	})
}

// relocateModels rewrites the paths of the plan's further models, such as a
// draft. The plan has them in the models directory, but they may be staged elsewhere.
func (r *run) relocateModels(text string) string {
	for _, d := range r.plan.Downloads {
		if d.Dir != plan.ModelsDir+"/"+path.Base(d.Repo) {
			continue
		}
		wholeName := regexp.MustCompile(regexp.QuoteMeta(d.Dir) + `($|[^\w.-])`)
		text = wholeName.ReplaceAllStringFunc(text, func(match string) string {
			return plan.Literal(r.site.Model(d.Repo)) + match[len(d.Dir):]
		})
	}
	return text
}

// choose returns this host's value for a placeholder.
func (r *run) choose(ctx context.Context, name string) (string, error) {
	switch name {
	case plan.ModelPath:
		return r.site.Model(r.plan.Point.Model), nil
	case plan.ModelsDir:
		return r.site.ModelsDir, nil
	case plan.DatasetsDir:
		return r.site.DatasetsDir, nil
	case plan.ResultDir:
		return filepath.Abs(r.dir.Path(rundir.FilesDir))
	case plan.LogDir, plan.ScratchDir, plan.CacheDir, plan.HubCache:
		return r.site.MemberPath(r.dir, r.plan.Point.Model, name)
	case plan.Unique:
		return fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64()), nil
	case plan.Workspace:
		if err := os.MkdirAll(r.dir.Path(rundir.WorkspaceDir), 0o755); err != nil {
			return "", err
		}
		return filepath.Abs(r.dir.Path(rundir.WorkspaceDir))
	case plan.GPUs, plan.ROCrGPUs:
		return gpuList(r.plan.Needs.GPUs, os.Getenv), nil
	case plan.SitePackages:
		out, err := process.Output(ctx, time.Minute, "python3", "-c", `import sysconfig; print(sysconfig.get_path("purelib"))`)
		return strings.TrimSpace(string(out)), err
	}
	if plan.IsPort(name) {
		return r.freePort()
	}
	return "", errors.New("this agent does not know the placeholder; upgrade it")
}

// gpuList returns the first of the GPUs that the runner may use, as in "0,1,2,3". A plan's value replaces
// the runner's own CUDA_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES, so it has to stay within them.
func gpuList(count int, getenv func(string) string) string {
	allowed := strings.Split(cmp.Or(getenv("HIP_VISIBLE_DEVICES"), getenv("CUDA_VISIBLE_DEVICES")), ",")
	// ROCR_VISIBLE_DEVICES acts before those two, and numbers the GPUs that it leaves from 0.
	if allowed[0] != "" && len(allowed) >= count && getenv("ROCR_VISIBLE_DEVICES") == "" {
		return strings.Join(allowed[:count], ",")
	}
	ids := make([]string, count)
	for i := range ids {
		ids[i] = strconv.Itoa(i)
	}
	return strings.Join(ids, ",")
}

// freePort returns a port that nothing listens on, and that no other placeholder has.
func (r *run) freePort() (string, error) {
	taken := slices.Collect(maps.Values(r.bound))
	for range 100 {
		port := strconv.Itoa(firstPort + rand.IntN(portCount))
		if slices.Contains(taken, port) {
			continue
		}
		listener, err := net.Listen("tcp", "127.0.0.1:"+port)
		if err == nil {
			return port, listener.Close()
		}
	}
	return "", errors.New("found no free port")
}
