# `make` runs every check. `.ci/run` does the same after installing the programs
# that the status page's and the alert rules' tests use.

GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := $(CURDIR)/.tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

.PHONY: all check lint test soak bench
all: check lint test

check:
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	go build ./...
	go vet ./...
	go mod tidy -diff
	go -C bench vet ./...
	go -C bench mod tidy -diff

lint: $(GOLANGCI_LINT)
	$(GOLANGCI_LINT) run ./...
	cd bench && $(GOLANGCI_LINT) run ./...

test:
	go test -race ./...

soak:
	go test -race ./executor -v -run 'TestStress' -timeout 0 -soak 5m -soak-tasks 50000000

bench:
	go -C bench run .

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
