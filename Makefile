# `make` runs every check. `.ci/run` does the same after installing the programs
# that the tests of the status page, the alert rules and durable pools use.

GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := $(CURDIR)/.tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
APIDIFF_VERSION := v0.0.0-20261121134650-e1094eeca1b5
APIDIFF := $(CURDIR)/.tools/apidiff-$(APIDIFF_VERSION)/apidiff

# Programs written against this commit must keep compiling.
RELEASE := 747164e
RELEASED_API := $(dir $(APIDIFF))$(RELEASE).api
MODULE := github.com/poolhouse/poolhouse

# bench and interop are modules of their own, so that what they import stays out of users' go.mod.
MODULES := . bench interop

.PHONY: all check api lint test interop soak chaos bench
all: check api lint test interop

check:
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	for module in $(MODULES); do (cd $$module && go build -o /dev/null ./... && go vet ./... && go mod tidy -diff) || exit; done

# apidiff exits with 0 whatever it finds, so its output decides. Nothing can import an example.
api: $(APIDIFF) $(RELEASED_API)
	@broken=$$($(APIDIFF) -m -incompatible $(RELEASED_API) $(MODULE) 2>$(RELEASED_API).log) || { grep -v "^Ignoring internal" $(RELEASED_API).log; exit 1; }; \
	broken=$$(echo "$$broken" | grep -v '^- package $(MODULE)/examples/'); \
	test -z "$$broken" || { echo "incompatible with the API of $(RELEASE):"; echo "$$broken"; exit 1; }

lint: $(GOLANGCI_LINT)
	for module in $(MODULES); do (cd $$module && $(GOLANGCI_LINT) run ./...) || exit; done

test:
	go test -race ./...

interop:
	go -C interop test -race ./...

soak:
	go test -race ./executor -v -run 'TestStress' -timeout 0 -soak 2m -cpu 1,2,16
	go test ./executor -run 'TestAdaptiveLimitPasses' -timeout 0 -scenario-seeds 3

# To repeat the faults of a run, pass the seed that it printed: make chaos SEED=7
CHAOS = POOLHOUSE_REQUIRE_TOOLS=1 go test ./durable/internal/chaos -v -count 1 -timeout 30m -seed $(or $(SEED),0)
chaos:
	$(CHAOS) -tasks 20000 -maxPerKey 2
	$(CHAOS) -tasks 6000 -pooled
	$(CHAOS) -tasks 6000 -release $(RELEASE)

bench:
	go -C bench run .
	go -C bench run ./durable
	go -C bench test ./adaptive -v -count 1 -timeout 0

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

$(APIDIFF):
	GOBIN=$(@D) go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)

$(RELEASED_API): $(APIDIFF)
	@git cat-file -e $(RELEASE)^{commit} || { echo "the API check needs commit $(RELEASE); in a shallow clone, run git fetch --unshallow"; exit 1; }
	tree=$$(mktemp -d) && trap 'rm -rf "$$tree"' EXIT && git archive $(RELEASE) | tar -x -C "$$tree" && \
	cd "$$tree" && $(APIDIFF) -m -w $@.tmp $(MODULE) && mv $@.tmp $@
