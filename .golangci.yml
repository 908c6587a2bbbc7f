version: "2"
run:
  build-tags: [vllm]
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
      # Imports run one way. docs/architecture.md explains the layers. In lax mode, the
      # longest matching prefix wins, so each allow list makes exceptions to its deny list.
      rules:
        # The shared types, and the packages that support everything else.
        shared:
          list-mode: lax
          files: ["!$test", "**/internal/{job,node,plan,journal,access,tree,process,yamlfile,retry}/*.go"]
          allow:
            - gpusweep/internal/job
            - gpusweep/internal/node
            - gpusweep/internal/plan
            - gpusweep/internal/journal
            - gpusweep/internal/access
            - gpusweep/internal/tree
          deny:
            - {pkg: gpusweep/internal, desc: shared types and support import only shared types}
        # What the commands have in common.
        cli:
          list-mode: lax
          files: ["!$test", "**/internal/cli/*.go"]
          allow:
            - gpusweep/internal/job
            - gpusweep/internal/node
            - gpusweep/internal/plan
            - gpusweep/internal/journal
            - gpusweep/internal/access
            - gpusweep/internal/tree
            - gpusweep/internal/yamlfile
          deny:
            - {pkg: gpusweep/internal, desc: cli imports only shared types and yamlfile}
        # The packages that decide. They take values and return values.
        decisions:
          list-mode: lax
          files: ["!$test", "**/internal/{inferencex,launch,recipes,submission,scheduler,health,failure,measure,analysis,strategy}/**"]
          allow:
            - gpusweep/internal/job
            - gpusweep/internal/node
            - gpusweep/internal/plan
            - gpusweep/internal/journal
            - gpusweep/internal/access
            - gpusweep/internal/tree
            - gpusweep/internal/yamlfile
            - gpusweep/internal/inferencex
            - gpusweep/internal/launch
            - gpusweep/internal/recipes
            - gpusweep/internal/submission
            - gpusweep/internal/scheduler
            - gpusweep/internal/health
            - gpusweep/internal/failure
            - gpusweep/internal/measure
            - gpusweep/internal/analysis
            - gpusweep/internal/strategy
          deny:
            - {pkg: gpusweep/internal, desc: decisions import only shared types and each other}
        # The packages that speak a protocol.
        protocols:
          list-mode: lax
          files: ["!$test", "**/internal/{api,bus,load}/**"]
          allow:
            - gpusweep/internal/job
            - gpusweep/internal/node
            - gpusweep/internal/plan
            - gpusweep/internal/journal
            - gpusweep/internal/access
            - gpusweep/internal/tree
            - gpusweep/internal/process
            - gpusweep/internal/yamlfile
            - gpusweep/internal/retry
            - gpusweep/internal/inferencex
            - gpusweep/internal/launch
            - gpusweep/internal/recipes
            - gpusweep/internal/submission
            - gpusweep/internal/scheduler
            - gpusweep/internal/health
            - gpusweep/internal/failure
            - gpusweep/internal/measure
            - gpusweep/internal/analysis
            - gpusweep/internal/strategy
            - gpusweep/internal/load/trace
          deny:
            - {pkg: gpusweep/internal, desc: a protocol may not import what uses it}
        # The store is SQL only.
        store:
          list-mode: lax
          files: ["!$test", "**/internal/store/*.go"]
          allow:
            - gpusweep/internal/job
            - gpusweep/internal/node
            - gpusweep/internal/plan
            - gpusweep/internal/journal
            - gpusweep/internal/access
            - gpusweep/internal/tree
            - gpusweep/internal/health
            - gpusweep/internal/submission
            - gpusweep/internal/strategy
            - gpusweep/internal/api
          deny:
            - {pkg: gpusweep/internal, desc: the store imports only types}
        # The orchestrator.
        server:
          list-mode: lax
          files: ["!$test", "**/internal/server/**"]
          deny:
            - {pkg: gpusweep/internal/agent, desc: the orchestrator reaches agents only over the bus}
            - {pkg: gpusweep/internal/cli, desc: only commands import cli}
        # What runs on the hosts.
        agent:
          list-mode: lax
          files: ["!$test", "**/internal/agent/**"]
          deny:
            - {pkg: gpusweep/internal/cli, desc: only commands import cli}
        # Hosts never reach the database.
        hosts-have-no-database:
          list-mode: lax
          files: ["!$test", "**/internal/agent/**", "**/cmd/agent/**"]
          deny:
            - {pkg: gpusweep/internal/server, desc: agents reach the orchestrator only over the bus}
            - {pkg: gpusweep/internal/store, desc: agents reach the orchestrator only over the bus}
        no-simulation-in-product:
          files: ["$all", "!$test", "!**/internal/sim/**", "!**/cmd/simfleet/**"]
          deny:
            - {pkg: gpusweep/internal/sim, desc: stand-ins are for simfleet and tests}
    misspell:
      ignore-rules: [cancelled, cancelling]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [gpusweep]
