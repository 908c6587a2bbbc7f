package tree

import (
	"os"
	"regexp"

	"gpusweep/internal/credential"
)

// maxSearchedBytes is the size up to which a file is searched for credentials. Those that hold them are small.
const maxSearchedBytes = 256 << 10

var (
	// credentialFile matches the paths where people and tools keep credentials.
	credentialFile = regexp.MustCompile(`(?i)(?:^|/)(?:` +
		`\.env(?:rc|\.[^/]*)?|[._]netrc|\.(?:git-credentials|pgpass|npmrc|pypirc|s3cfg|modal\.toml)|kubeconfig|` +
		`id_(?:rsa|dsa|ecdsa|ed25519)|\.?(?:credentials?|secrets?|token)(?:\.(?:json|ya?ml|toml|ini|txt|env))?|` +
		`[^/]*\.(?:key|pem|p12|pfx|jks|keytab|token|secret)|\.(?:ssh|aws|gnupg|kube|docker|enroot)/.*)$`)
	// template matches the name of a file that shows what to put in one of those.
	template = regexp.MustCompile(`\.(?:example|sample|template|dist)$`)
	// settingsFile matches the name of a file where a value that is named like a credential is one.
	settingsFile = regexp.MustCompile(`\.(?:env|sh|ya?ml|toml|ini|cfg|conf)$`)
)

// holdsCredential judges a file by its path in the tree and by its content.
func holdsCredential(name, onDisk string, size int64) bool {
	if credentialFile.MatchString(name) && !template.MatchString(name) {
		return true
	}
	if size > maxSearchedBytes {
		return false
	}
	content, _ := os.ReadFile(onDisk) // storing the file reports the error
	if settingsFile.MatchString(name) {
		return len(credential.InFile(name, string(content))) > 0
	}
	return credential.HasIssued(string(content))
}
