package runner

import "gpusweep/internal/agent/staging"

// Site is staging.Site.
type Site = staging.Site

// Space is staging.Space.
var Space = staging.Space
