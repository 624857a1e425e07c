# The tag "poison" overwrites freed off-heap memory, so that a use after free shows.
TEST = go test -tags poison $(TESTFLAGS)

# The race detector needs a C compiler; Go turns cgo off where it finds none.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: build cluster test lint bench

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

lint:
	@unformatted=$$(gofmt -l $$(go list -f '{{.Dir}}' ./...)); \
	if [ -n "$$unformatted" ]; then echo "gofmt would change:"; echo "$$unformatted"; exit 1; fi
	go vet ./...
	golangci-lint run

bench: build
	go run ./bench
