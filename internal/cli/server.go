package cli

import (
	"os"
	"strings"

	"github.com/spf13/pflag"

	"gpusweep/internal/access"
)

// A Server is how to reach an orchestrator. It converts to an api.ClientConfig.
type Server struct {
	Server, Token, CAFile string
}

// ServerFlags registers the flags that say how to reach an orchestrator, and returns their reader.
func ServerFlags(flags *pflag.FlagSet) func() (Server, error) {
	server := flags.String("server", "http://127.0.0.1:8080", "the URL of the orchestrator")
	caFile := flags.String("ca-file", "", "a file of certificate authorities to trust, in place of the system's")
	readToken := Token(flags)
	FromEnv(flags, "server", "ca-file")
	Paths(flags, "ca-file")
	return func() (Server, error) {
		token, err := readToken()
		return Server{Server: *server, Token: token, CAFile: *caFile}, err
	}
}

// Token registers --token-file, and returns the reader of that file or else of
// GPUSWEEP_TOKEN. No flag takes the token itself: it would show in a process listing.
func Token(flags *pflag.FlagSet) func() (string, error) {
	path := flags.String("token-file", "", "a file of mode 0600 with the token to authenticate by, in place of $GPUSWEEP_TOKEN")
	FromEnv(flags, "token-file")
	Paths(flags, "token-file")
	return func() (string, error) {
		if *path == "" {
			return strings.TrimSpace(os.Getenv("GPUSWEEP_TOKEN")), nil
		}
		return access.ReadSecret(*path)
	}
}
