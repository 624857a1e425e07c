# The tag "poison" overwrites freed off-heap memory, so that a use after free shows. make lint runs vet.
TEST = go test -vet=off -tags poison $(TESTFLAGS)

# The tests, the programs and earlier releases that they build, and the linter then share compiled packages.
export GOFLAGS := -trimpath $(shell go env GOFLAGS)

# The race detector needs a C compiler; Go turns cgo off where it finds none.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

PREFIX = /usr/local
VERSION := $(shell sed -n 's/^	Holdfast = "\(.*\)"/\1/p' internal/base/version/version.go)
PLATFORMS = linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
SHA256 = $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)
BIN = bin
PROFILE = cmd/holdfast.pgo

.PHONY: build install dist test-deploy cluster test test-sequential test-waiting test-arm64 test-secure test-clients lint bench pgo soak torture torture-sim torture-faults torture-archive torture-peers

build:
	CGO_ENABLED=0 go build -pgo=$(PROFILE) -ldflags='$(GO_LDFLAGS)' -o $(BIN)/holdfast ./cmd/holdfast
	CGO_ENABLED=0 go build -pgo=$(PROFILE) -ldflags='$(GO_LDFLAGS)' -o $(BIN)/holdfast-node ./cmd/node
	CGO_ENABLED=0 go build -pgo=$(PROFILE) -ldflags='$(GO_LDFLAGS)' -o $(BIN)/holdfast-sentinel ./cmd/sentinel

install: build
	mkdir -p "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 $(BIN)/holdfast $(BIN)/holdfast-node $(BIN)/holdfast-sentinel "$(DESTDIR)$(PREFIX)/bin"

dist:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		name=holdfast_$(VERSION)_$$platform; \
		GOOS=$${platform%_*} GOARCH=$${platform#*_} $(MAKE) build BIN=dist/$$name GO_LDFLAGS=-s; \
		cp -R README.md CHANGELOG.md docs deploy dist/$$name; \
		tar -czf dist/$$name.tar.gz -C dist $$name; \
		rm -r dist/$$name; \
	done
	cd dist && $(SHA256) *.tar.gz >SHA256SUMS

cluster: build
	bin/holdfast up --metrics-port 7100

# Nothing in these shares memory between goroutines, and the race detector would only slow them.
SEQUENTIAL = ./internal/types/... ./internal/protocol/sim/... ./internal/protocol/authority ./internal/testing/manual $(addprefix ./internal/lua/,value compile vm lib)

# CONTRIBUTING.md explains the marks //test:sequential and //test:waiting.
findMark = grep -r --include='*_test.go' '^//test:$(1)$$' $(2) internal cluster-test
marked = $(shell $(call findMark,$(1),-h -A1) | sed -n 's/^func \(Test[A-Za-z0-9]*\).*/\1/p')
packagesWith = $(addprefix ./,$(sort $(dir $(shell $(call findMark,$(1),-l)))))
anyOf = '^($(shell echo $(1) | tr ' ' '|'))$$'

# Many tests mostly wait, so one more package runs at once than there are cores.
CORES := $(shell getconf _NPROCESSORS_ONLN)
AT_ONCE = $(shell echo $$(($(CORES) + 1)))

# Package node takes longest, so it starts first.
# The fault tests that put a load on their groups run against the clock, so they get the machine to themselves.
# The one that is left out waits for over a minute, and runs in torture-faults.
test:
	GORACE=atexit_sleep_ms=0 $(TEST) $(RACE) -p $(AT_ONCE) -skip $(call anyOf,$(call marked,sequential)) ./node $$(go list ./... | grep -vxF "$$(go list $(SEQUENTIAL) ./cluster-test/...)")
	$(MAKE) -j2 test-sequential test-waiting
	$(TEST) -p 1 ./cluster-test/... -skip $(call anyOf,$(call marked,waiting) TestTheReceiptsOfADeadProxyLapse)

test-sequential:
	$(TEST) $(SEQUENTIAL)
	$(TEST) $(call packagesWith,sequential) -run $(call anyOf,$(call marked,sequential))

test-waiting:
	$(TEST) -parallel $$((2 * $(CORES))) ./cluster-test -run $(call anyOf,$(call marked,waiting))

# The NEON assembly, under Debian's qemu-user. On an arm64 machine, make test covers it.
test-arm64:
	GOOS=linux GOARCH=arm64 go test -vet=asmdecl -exec qemu-aarch64 $(TESTFLAGS) ./internal/base/vector

# Every group in these files gets mutual TLS, a cluster secret and ACL users.
SECURE_TESTS = $(shell sed -n 's/^func \(Test[A-Za-z]*\).*/\1/p' cluster-test/failover_test.go cluster-test/reshard_test.go | paste -sd '|' -)

test-secure:
	HOLDFAST_TEST_SECURE=1 $(TEST) ./cluster-test -run '^($(SECURE_TESTS))$$'

# Real client libraries, through a failover. Needs npm, and micromamba for Python's.
# Sidekiq and phpredis skip without Debian's ruby-sidekiq, php-cli and php-redis.
# Also go-redis's own suite, which needs root and redis-server.
PYTHON_CLIENTS := $(CURDIR)/.cache/tools/python-clients

test-clients: $(PYTHON_CLIENTS)/.installed test-clients/javascript/node_modules
	cd test-clients && PATH="$(PYTHON_CLIENTS)/bin:$$PATH" go test -count=1 -timeout 20m $(TESTFLAGS) .

$(PYTHON_CLIENTS)/.installed: test-clients/python/environment.yml
	rm -rf "$(@D)"
	micromamba create --quiet --yes --prefix "$(@D)" --override-channels --channel conda-forge --file $< && touch "$@"

test-clients/javascript/node_modules: test-clients/javascript/package-lock.json
	cd $(@D) && npm ci --no-audit --no-fund --ignore-scripts && touch node_modules

# Packages, the files under deploy/, and the status page in a browser. Each test skips without its tool.
test-deploy:
	cd test-deploy && go test -count=1 $(TESTFLAGS) .

lint:
	@unformatted=$$(gofmt -l $$(go list -f '{{.Dir}}' ./...) test-clients/*.go test-deploy/*.go); \
	if [ -n "$$unformatted" ]; then echo "gofmt would change:"; echo "$$unformatted"; exit 1; fi
	go vet ./...
	golangci-lint run
	cd test-clients && go vet . && golangci-lint run .
	cd test-deploy && go vet . && golangci-lint run .

# BENCHFLAGS='-rows PATTERN' only prints some rows, and leaves out the control plane and the time that holdfast up takes.
bench: build test-clients/javascript/node_modules
	go run ./bench $(or $(BENCHFLAGS),-publish docs/performance.md)
	$(if $(BENCHFLAGS),,go test ./internal/engine/dispatch -run '^$$' -bench Parallel -benchtime 9x)
	$(if $(BENCHFLAGS),,go test ./cluster-test -run '^$$' -bench . -benchtime 10x)
	$(if $(BENCHFLAGS),,go test -p 1 ./sentinel ./gossip -run '^$$' -bench . -benchtime 1x)

# Records the profile that guides the compiler. One that is out of date only gains less.
# pprof replaces the path of the temporary binary by its name.
pgo:
	go test ./internal/engine/dispatch -run '^$$' -bench Pipeline -benchtime 400ms -o $(BIN)/dispatch.test -cpuprofile $(BIN)/cpu.pprof
	cd $(BIN) && go tool pprof -proto dispatch.test cpu.pprof >$(CURDIR)/$(PROFILE)

# Fails unless memory, goroutines and file descriptors end flat. It needs Linux.
DURATION = 1h

soak:
	go test ./cluster-test/soak -v -run '^$$' -bench Soak -benchtime 1x -timeout 0 -duration $(DURATION)

# The simulator: every seed must keep every invariant, and every broken variant must be caught.
SEEDS = 100000

torture-sim:
	go run ./internal/protocol/sim/simulate -seeds $(SEEDS)
	go run ./internal/protocol/sim/simulate -first 1000000001 -seeds $(SEEDS)
	go test ./internal/protocol/sim -count=1 -timeout 0 -v -run BrokenVariants -all-variants

# The fault suite: runs of 50 faults, on a cluster and on a single shard side by side. It needs root and nft.
FAULT_SEED = 1
FAULT_RUNS = 10

torture-faults:
	go test ./cluster-test -count=1 -timeout 0 -v -run 'TestFaults$$' -fault-seed $(FAULT_SEED) -fault-runs $(FAULT_RUNS) -faults-per-run 50
	go test ./cluster-test -count=1 -timeout 0 -v -run 'TestFaultSuite|Lapse' -all-variants

# Restores to seeded moments, under faults.
torture-archive:
	go test ./cluster-test -count=1 -timeout 0 -v -run SeededMoments -archive-seed $(FAULT_SEED) -archive-runs 20 -archive-rounds 3

# Far more random commands and Lua programs than make test compares with Valkey and Redis.
torture-peers:
	go test -tags poison ./internal/testing/differential -count=1 -timeout 0 -episodes 4000
	go test ./internal/lua/script -count=1 -timeout 0 -run RandomPrograms -programs 20000

torture: torture-sim torture-faults torture-archive torture-peers
