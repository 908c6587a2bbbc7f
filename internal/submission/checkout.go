package submission

import (
	"io/fs"
	"slices"

	"gpusweep/internal/request"
	"gpusweep/internal/tree"
	"gpusweep/internal/yamlfile"
)

// files returns the request's files that a checkout may also hold. It copies
// what it must, so that changing them changes no other copy of the request.
func (req *Draft) files() []*yamlfile.File {
	files := []*yamlfile.File{&req.Runners}
	req.Masters = slices.Clone(req.Masters)
	for i := range req.Masters {
		files = append(files, &req.Masters[i])
	}
	if req.Changelog != nil {
		req.Changelog = new(*req.Changelog)
		files = append(files, &req.Changelog.Head)
	}
	return files
}

// WithoutTreeFiles returns the request without the content of the files that its tree has too,
// since the server has that already. pathOf gives the path in the checkout that a file may have.
func (req Draft) WithoutTreeFiles(pathOf func(name string) string) *request.Request {
	req.TreeFiles = map[string]string{}
	for _, file := range req.files() {
		path := pathOf(file.Name)
		if content, err := fs.ReadFile(req.Checkout, path); err == nil && string(content) == file.Content {
			req.TreeFiles[file.Name] = path
			file.Content = ""
		}
	}
	return &req.Request
}

// UseCheckout gives the request its opened tree, and reads from it what WithoutTreeFiles left out.
func (req *Draft) UseCheckout(checkout *tree.Tree) error {
	// A request that carried these files itself could be no larger.
	const maxBytes = 32 << 20
	var total int64
	req.Checkout = checkout
	for _, file := range req.files() {
		path, omitted := req.TreeFiles[file.Name]
		if !omitted {
			continue
		}
		stat, err := fs.Stat(checkout, path)
		if err != nil || stat.IsDir() {
			return yamlfile.Pos{File: file.Name}.Errorf("the tree has no file %s", path)
		}
		total += stat.Size()
		if total > maxBytes {
			return yamlfile.Pos{File: file.Name}.Errorf("the master files and changelog are over %d MiB", maxBytes>>20)
		}
		content, err := checkout.ReadFile(path)
		if err != nil {
			return err
		}
		file.Content = string(content)
	}
	req.TreeFiles = nil
	return nil
}
