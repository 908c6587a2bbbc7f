VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
LDFLAGS := -X gpusweep/internal/cli.Version=$(VERSION)
# The race detector needs cgo, and so a C compiler.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

PREFIX ?= /usr/local

.PHONY: build install demo test lint bench scenarios postgres clean

build:
	CGO_ENABLED=0 go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

install: build
	mkdir -p $(DESTDIR)$(PREFIX)/bin
	install bin/orchestrator bin/agent bin/simfleet $(DESTDIR)$(PREFIX)/bin

demo: build postgres
	@bin/orchestrator demo --exit

# -count=1, because Go's test cache cannot see that e2e depends on the binaries.
test: postgres
	go test $(RACE) -count=1 -timeout 20m ./...

lint:
	golangci-lint run
	go vet ./...

bench: postgres
	go test -run '^$$' -bench . -benchmem -p 1 ./internal/sweep ./internal/failure ./internal/web

scenarios: build
	bin/simfleet scenario all --seeds 200

postgres:
	@scripts/ensure-postgres

clean:
	rm -rf bin
