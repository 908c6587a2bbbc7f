package sim

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// The stand-in evals put one question to the server. Its stand-in answers with
// junk under synthetic acceptance, which is how a real eval would go wrong.
func answersSensibly(ctx context.Context, url, model string) (bool, error) {
	body := fmt.Sprintf(`{"model":%q,"messages":[{"role":"user","content":"2 + 2?"}],"max_tokens":4}`, model)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return false, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return false, fmt.Errorf("the server answered %s: %s", resp.Status, answer)
	}
	return !strings.Contains(string(answer), "junk"), err
}

// accuracy is what a sensible server scores.
func accuracy(sensible bool) float64 {
	score, _ := strconv.ParseFloat(cmp.Or(os.Getenv("SIMFLEET_ACCURACY"), "0.96"), 64) // nonsense scores 0
	if !sensible {
		return 0
	}
	return score
}

func lmEval(ctx context.Context, args []string) error {
	flags := newFlags("lm_eval", []string{"model", "gen_kwargs", "include_path"},
		[]string{"apply_chat_template", "log_samples"})
	settings, task := flags.StringToString("model_args", nil, ""), flags.String("tasks", "", "")
	out, limit := flags.String("output_path", "", ""), flags.Int("limit", 1319, "")
	if err := flags.Parse(args); err != nil {
		return err
	}
	sensible, err := answersSensibly(ctx, (*settings)["base_url"], (*settings)["model"])
	if err != nil {
		return err
	}
	dir := filepath.Join(*out, strings.ReplaceAll((*settings)["model"], "/", "__"))
	return errors.Join(
		writeFile(filepath.Join(dir, "results_simulated.json"),
			fmt.Appendf(nil, `{"results":{%q:{"alias":"x","exact_match,all":%v,"exact_match_stderr,all":0.01}}}`, *task,
				accuracy(sensible))),
		writeFile(filepath.Join(dir, "samples_"+*task+"_simulated.jsonl"),
			[]byte(strings.Repeat("{\"simulated\":true}\n", *limit))))
}

func sweAgent(ctx context.Context, args []string) error {
	flags := newFlags("mini-extra", []string{"subset", "split", "environment-class", "workers", "slice"}, nil)
	configs, out := flags.StringArray("config", nil, ""), flags.String("output", "", "")
	if err := flags.Parse(args); err != nil || len(*configs) == 0 {
		return errors.Join(err, errors.New("usage: mini-extra swebench --config FILE --output DIR"))
	}
	var config struct {
		Model struct {
			Name     string `json:"model_name"`
			Settings struct {
				URL string `json:"api_base"`
			} `json:"model_kwargs"`
		}
	}
	text, err := os.ReadFile((*configs)[len(*configs)-1])
	if err = errors.Join(err, json.Unmarshal(text, &config)); err != nil {
		return err
	}
	sensible, err := answersSensibly(ctx, config.Model.Settings.URL+"/chat/completions",
		strings.TrimPrefix(config.Model.Name, "openai/"))
	return errors.Join(err, writeFile(filepath.Join(*out, "preds.json"), fmt.Append(nil, sensible)))
}

func scoreSWEBench(args []string) error {
	flags := newFlags("run_evaluation", []string{"dataset_name", "modal"}, nil)
	predictions, run := flags.String("predictions_path", "", ""), flags.String("run_id", "", "")
	if err := flags.Parse(args); err != nil {
		return err
	}
	sensible, err := os.ReadFile(*predictions)
	report := fmt.Appendf(nil, `{"submitted_instances":300,"resolved_instances":%.0f}`,
		300*accuracy(string(sensible) == "true"))
	return errors.Join(err, writeFile("simulated."+*run+".json", report))
}
