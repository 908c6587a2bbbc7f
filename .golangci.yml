version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        no-simulation-in-product:
          files: ["$all", "!$test", "!**/internal/sim/**", "!**/cmd/simfleet/**"]
          deny:
            - {pkg: gpusweep/internal/sim, desc: stand-ins are for simfleet and tests}
        agents-have-no-database:
          files: ["**/cmd/agent/**", "**/internal/{agent,runner,sandbox,replay,gpu,slurm,client}/**"]
          deny:
            - {pkg: gpusweep/internal/store, desc: agents reach the orchestrator only over the bus}
    misspell:
      ignore-rules: [cancelled, cancelling]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [gpusweep]
