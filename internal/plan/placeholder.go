package plan

import (
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strings"
)

// What only the node can choose stays open in a plan, as ${NAME}.
const (
	ModelPath   = "${MODEL_PATH}"
	ModelsDir   = "${MODELS_DIR}"
	DatasetsDir = "${DATASETS_DIR}"
	ResultDir   = "${RESULT_DIR}"
	// Workspace is where a script finds its copy of the InferenceX checkout.
	Workspace    = "${WORKSPACE}"
	SitePackages = "${SITE_PACKAGES}"
	// GPUs is the job's device numbers as a comma-separated list.
	GPUs = "${GPUS}"
	// ROCrGPUs is the same under the name that ROCm recipes know it by.
	ROCrGPUs = "${ROCR_VISIBLE_DEVICES}"
	// Port is where the workload connects.
	Port = "${PORT}"
)

// PortRun is how many ports in a row are free from each port that a node allocates, since
// engines give each of their ranks the next one.
const PortRun = 50

// NamedPort returns the placeholder of a further port, which the node allocates.
func NamedPort(name string) string {
	return "${PORT_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")) + "}"
}

// IsPort reports whether a placeholder stands for a port.
func IsPort(placeholder string) bool {
	return placeholder == Port || strings.HasPrefix(placeholder, "${PORT_")
}

// Known reports whether a node can fill a placeholder.
func Known(placeholder string) bool {
	switch placeholder {
	case ModelPath, ModelsDir, DatasetsDir, ResultDir, Workspace, SitePackages, GPUs, ROCrGPUs:
		return true
	}
	return IsPort(placeholder)
}

// Literal protects text from Expand, so that a value from a config arrives
// unchanged whatever it holds.
func Literal(text string) string { return strings.ReplaceAll(text, "${", "$${") }

// Unliteral undoes Literal for display, and leaves placeholders as they are.
func Unliteral(text string) string { return strings.ReplaceAll(text, "$${", "${") }

var (
	placeholder = regexp.MustCompile(`\$\$\{|\$\{\w+\}`)
	quotedPort  = regexp.MustCompile(`([:,\[])"(\$\{PORT(?:_\w+)?\})"`)
)

// Expand fills the placeholders in text. In a JSON object, values are escaped
// and a string that is just a port becomes a number.
func Expand(text string, lookup func(placeholder string) (string, error)) (string, error) {
	if !strings.Contains(text, "${") {
		return text, nil
	}
	inJSON := strings.HasPrefix(text, "{") && json.Valid([]byte(text))
	if inJSON {
		text = quotedPort.ReplaceAllString(text, "$1$2")
	}
	var failure error
	text = placeholder.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$${" {
			return "${"
		}
		value, err := lookup(match)
		if err != nil {
			failure = fmt.Errorf("%s: %w", match, err)
		}
		if inJSON {
			quoted, _ := json.Marshal(value) // a string always marshals
			return string(quoted[1 : len(quoted)-1])
		}
		return value
	})
	return text, failure
}

var unsafeInName = regexp.MustCompile(`[^\w.-]`)

// FileName returns the last part of a user's path, in a form that any command line or directory can hold.
func FileName(userPath string) string {
	name := unsafeInName.ReplaceAllString(path.Base(userPath), "_")
	return name[max(len(name)-100, 0):]
}
