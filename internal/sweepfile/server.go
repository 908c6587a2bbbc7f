package sweepfile

import (
	"net/url"
	"slices"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/launch"
	"gpusweep/internal/launch/engine"
	"gpusweep/internal/plan"
	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

const maxGPUs = 4096

// IsEndpoint reports whether the server is running already.
func (s *Server) IsEndpoint() bool { return s.URL != "" }

// SettingsFile returns the file that the command takes further settings from, if the server's files lack it.
func (s *Server) SettingsFile() string {
	name := engine.Parse(s.Command.argv).SettingsFile()
	if _, given := s.Files.Get(name); given {
		return ""
	}
	return name
}

// Axes returns what the server's own grid varies.
func (s *Server) Axes() []request.Axis { return axesOf(s.Vary) }

func axesOf(vary yamlfile.Map[list[string]]) (axes []request.Axis) {
	for _, entry := range vary {
		axes = append(axes, request.Axis{Name: entry.Key, Values: entry.Value})
	}
	return axes
}

func (s *Server) check(problems *yamlfile.Problems) {
	checkReference(problems, &s.Source, "model", s.Model)
	checkReference(problems, &s.Source, "image", s.Image)
	checkReference(problems, &s.Source, "url", s.URL)
	if s.GPUs != nil && (*s.GPUs < 0 || *s.GPUs > maxGPUs) {
		problems.Addf(s.At("gpus"), "gpus is from 0 to %d", maxGPUs)
	}
	if s.Has("api-key-env") && (!launch.IsVariableName(s.APIKeyEnv) || strings.HasPrefix(s.APIKeyEnv, "GPUSWEEP_")) {
		// The value is left out, since it may be the key itself.
		problems.Addf(s.At("api-key-env"),
			"api-key-env is the name of the variable that holds the key, such as LLM_KEY, and does not start with GPUSWEEP_")
	}
	switch {
	case s.Has("srt-recipe"):
		checkReference(problems, &s.Source, "srt-recipe", s.SrtRecipe)
		refuse(problems, &s.Source, "has no place beside srt-recipe, which says what runs",
			"command", "url", "api-key-env", "env", "files", "gpus")
	case s.Has("url") == s.Has("command"):
		problems.Addf(s.Pos, "a server has either a command to start, or the url at which it is running")
	case s.Has("url"):
		s.checkEndpoint(problems)
	default:
		s.checkCommand(problems)
	}
}

func (s *Server) checkEndpoint(problems *yamlfile.Problems) {
	refuse(problems, &s.Source, "is for a command, and a server with a url is running already",
		"image", "env", "files", "vary")
	if s.Model == "" {
		problems.Addf(s.Pos, "a server with a url needs model, the name that it answers to")
	}
	parsed, err := url.Parse(s.URL)
	switch {
	case err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
		problems.Addf(s.At("url"), "url starts with http:// or https://, as in http://localhost:8000/v1")
	case parsed.User != nil || parsed.RawQuery != "" || parsed.Fragment != "":
		problems.Addf(s.At("url"), "url is stored and shown, so it has no user, password or query; "+
			"name the variable that holds a key with api-key-env")
	}
}

// root returns an endpoint's address without the route, or the part of one, that it may have been pasted with.
func (s *Server) root() string {
	root := strings.TrimRight(s.URL, "/")
	for _, route := range []string{"/v1/chat/completions", "/v1/completions", "/v1/models", "/v1"} {
		if before, found := strings.CutSuffix(root, route); found {
			return before
		}
	}
	return root
}

func (s *Server) checkCommand(problems *yamlfile.Problems) {
	for _, variable := range s.Env {
		if !launch.IsVariableName(variable.Key) {
			problems.Addf(variable.Pos, "%.60q is not the name of an environment variable", variable.Key)
		}
		if _, inCommand := s.Command.env[variable.Key]; inCommand {
			problems.Addf(variable.Pos, "the command sets %s too; set it once", variable.Key)
		}
	}
	for _, axis := range s.Vary {
		if isLoadAxis(axis.Key) {
			problems.Addf(axis.Pos, "%s belongs to a load; list its values there", axis.Key)
		}
	}

	command := engine.Parse(s.Command.argv)
	if s.placesItself() && !s.mentions(plan.Port) {
		problems.Addf(s.At("command"), "gpusweep cannot give this command a port, as it does for vLLM, SGLang, "+
			"TensorRT-LLM, ATOM and llama-server; have it listen on ${PORT}, which a shell needs in single quotes")
	}
	model, servedAs := command.Model()
	switch {
	case model == "" && s.Model == "":
		problems.Addf(s.At("command"), "gpusweep cannot tell the model from this command; "+
			"give the name that the server answers to as model or --model")
	case model != "" && s.Model != "" && s.Model != model && s.Model != servedAs:
		problems.Addf(s.At("model"), "model is %.100q, and the command serves %.100q; leave model out", s.Model, servedAs)
	}
	checkReference(problems, &s.Source, "command's model", model+servedAs)
	if command.Engine == engine.Other && s.GPUs == nil {
		problems.Addf(s.At("command"), "gpusweep cannot tell how many GPUs this command uses; "+
			"give that as gpus or --gpus, which may be 0")
	}
}

// placesItself reports whether gpusweep has no way to tell a command where to listen.
func (s *Server) placesItself() bool {
	command := engine.Parse(s.Command.argv)
	endsWithItsArgs := slices.Equal(s.Command.argv[max(len(s.Command.argv)-len(command.Args), 0):], command.Args)
	return command.Engine == engine.Other || command.InShell || !endsWithItsArgs
}

// mentions reports whether the command, its variables or its files have some text.
func (s *Server) mentions(text string) bool {
	texts := slices.Clone(s.Command.argv)
	for _, value := range s.Command.env {
		texts = append(texts, value)
	}
	for _, entry := range slices.Concat(s.Env, s.Files) {
		texts = append(texts, entry.Value)
	}
	return slices.ContainsFunc(texts, func(t string) bool { return strings.Contains(t, text) })
}

// isLoadAxis reports whether varying a name changes the load, and not the server.
func isLoadAxis(name string) bool {
	levels := []string{"isl", "osl", string(job.AtOnce), string(job.PerSecond), string(job.Recorded)}
	return slices.Contains(levels, strings.TrimPrefix(name, "--"))
}
