package job

import (
	_ "crypto/sha256" // for images that are pinned by digest
	"path"
	"strings"

	"github.com/distribution/reference"
)

// An Input is something that a job would download, as "model Kimi-K3" or "image vllm:v1".
type Input string

// RepoInput names a model or dataset by the last part of its id, as its directory is named.
func RepoInput(kind, id string) Input { return Input(kind + " " + path.Base(id)) }

// ImageInput names an image the same however it is spelt.
func ImageInput(image string) Input {
	if ref, err := ParseImage(image); err == nil {
		image = reference.FamiliarString(ref)
	}
	return Input("image " + image)
}

// ParseImage reads Docker's registry/image and enroot's registry#image. Configs use both.
func ParseImage(image string) (reference.Named, error) {
	return reference.ParseDockerRef(strings.Replace(image, "#", "/", 1))
}
