package submission_test

import (
	"strings"
	"testing"

	"gpusweep/internal/request"
	"gpusweep/internal/submission"
	"gpusweep/internal/testrig"
)

func TestACredentialIsRefusedWhereverItIsGiven(t *testing.T) {
	const secret, engine = "hunter2", "engine: vllm\nwaive: {parsers-missing: a test}\n"
	with := func(options request.Options) submission.Draft { return oneServer("vllm", engine, options) }
	recipe := func(text string) submission.Draft { return oneServer("vllm", text, request.Options{}) }
	for name, tc := range map[string]struct {
		req  submission.Draft
		want string
	}{
		"a variable": {
			with(request.Options{Tweaks: request.Tweaks{Env: map[string]string{"HF_TOKEN": secret}}}), "value of HF_TOKEN",
		},
		"a flag":         {with(withFlag("api-key", secret)), "value of api-key"},
		"a flag's JSON":  {with(withFlag("kv-config", `{"password": "`+secret+`"}`)), "value of password"},
		"a URL":          {with(withFlag("otlp-endpoint", "https://me:"+secret+"@example.com")), "in a URL"},
		"a varied value": {with(request.Options{Vary: vary("env.HF_TOKEN", "none", secret)}), "value of HF_TOKEN"},
		"a recipe":       {recipe(engine + "env: {HF_TOKEN: " + secret + "}"), "m.yaml:4: the value of HF_TOKEN"},
		"a command":      {recipe("command: [serve, --api-key, " + secret + "]"), "value of api-key"},
		"only the plan":  {recipe(engine + `env: {HF_TOKEN: '$("hunter" + "2")'}`), "c: the value of HF_TOKEN"},
		"a multi-node setting": {
			gangRequest("dynamo-sglang", "HF_TOKEN="+secret, request.Options{SkipUnsupported: true}), "value of HF_TOKEN",
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := submission.Prepare(tc.req, library)
			testrig.WantError(t, err, tc.want)
			testrig.WantError(t, err, "--secrets")
			if strings.Contains(err.Error(), secret) {
				t.Errorf("the refusal repeats the credential: %v", err)
			}
		})
	}

	ordinary := request.Tweaks{
		Flags: map[string]string{"max-num-batched-tokens": "8192", "tokenizer": "org/M"},
		Env:   map[string]string{"TOKENIZERS_PARALLELISM": "false", "OPENAI_API_KEY": "EMPTY"},
	}
	prepare(t, with(request.Options{Tweaks: ordinary}))
}
