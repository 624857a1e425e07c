# The tag "poison" overwrites freed off-heap memory, so that a use after free shows.
TEST = go test -tags poison $(TESTFLAGS)

# The race detector needs a C compiler; Go turns cgo off where it finds none.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: torture-sim torture build cluster test test-clients lint bench soak

build:
	CGO_ENABLED=0 go build -o bin/holdfast ./cmd/holdfast
	CGO_ENABLED=0 go build -o bin/holdfast-node ./cmd/node
	CGO_ENABLED=0 go build -o bin/holdfast-sentinel ./cmd/sentinel

cluster: build
	bin/holdfast up

# The fault tests run real binaries against the clock, so they get the machine to themselves.
test:
	$(TEST) $(RACE) $$(go list ./... | grep -v /cluster-test)
	$(TEST) -p 1 ./cluster-test/...

# Real client libraries, through a failover. Needs npm, and micromamba for Python's.
PYTHON_CLIENTS := $(CURDIR)/.cache/tools/python-clients

test-clients: $(PYTHON_CLIENTS) test-clients/javascript/node_modules
	cd test-clients && PATH="$(PYTHON_CLIENTS)/bin:$$PATH" go test -count=1 $(TESTFLAGS) .

$(PYTHON_CLIENTS):
	micromamba create --quiet --yes --prefix $@ --override-channels --channel conda-forge python=3.12 redis-py=7.4.0 rq=2.4.1

test-clients/javascript/node_modules: test-clients/javascript/package.json
	cd $(@D) && npm install --no-package-lock --no-audit --no-fund --ignore-scripts && touch node_modules

lint:
	@unformatted=$$(gofmt -l $$(go list -f '{{.Dir}}' ./...) test-clients/*.go); \
	if [ -n "$$unformatted" ]; then echo "gofmt would change:"; echo "$$unformatted"; exit 1; fi
	go vet ./...
	golangci-lint run
	cd test-clients && go vet . && golangci-lint run .

# BENCHFLAGS='-rows PATTERN' runs only some rows, and leaves out the failover times.
bench: build
	go run ./bench $(BENCHFLAGS)
	$(if $(BENCHFLAGS),,go test ./cluster-test -run '^$$' -bench . -benchtime 10x)

# Fails unless memory, goroutines and file descriptors end flat. It needs Linux.
DURATION = 1h

soak:
	go test ./cluster-test/soak -v -run '^$$' -bench Soak -benchtime 1x -timeout 0 -duration $(DURATION)

# The simulator: every seed must keep every invariant, and every broken variant must be caught.
SEEDS = 100000

torture-sim:
	go run ./internal/sim/simulate -seeds $(SEEDS)
	go test ./internal/sim -count=1 -timeout 0 -v -run BrokenVariants -all-variants

torture: torture-sim
