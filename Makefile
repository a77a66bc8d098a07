# Everything about a build comes from the commit, so two builds of it are identical.
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || echo 0)
MODULE := github.com/spillway-edge/spillway
LDFLAGS = -s -w -X $(MODULE)/appliance.Version=$(VERSION) -X $(MODULE)/appliance.BuildTime=$(SOURCE_DATE_EPOCH)
GO_BUILD = CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags '$(LDFLAGS)'

# Runs a command with mosquitto and mongod on PATH.
WITH_SERVERS := bench/with-servers

# Every build tag in the repository, so that no file escapes the linters.
ALL_TAGS := root,packages
# Tests that mount file systems have the tag "root".
TEST_TAGS ?= $(if $(filter 0,$(shell id -u)),root)

PROFILE ?= telemetry
FUZZTIME ?= 30s

.PHONY: build run test lint fuzz drill clean help

build: ## Build bin/spillway
	$(GO_BUILD) -o bin/spillway ./appliance/cmd/spillway

run: build ## Run the daemon with real servers and a simulated factory (PROFILE=durable)
	@$(GO_BUILD) -o bin/demo ./bench/demo
	@$(WITH_SERVERS) --mongodb-optional bin/demo -profile $(PROFILE) $(ARGS)

# -count=1 because Go's cache cannot see that a test depends on the binary it builds.
# -parallel=8 because most tests wait for a server, not for a core.
test: ## Run unit, property and end-to-end tests with the race detector
	$(WITH_SERVERS) --tests go test -race -count=1 -parallel=8 -tags '$(TEST_TAGS)' $(ARGS) ./...
	@$(if $(filter root,$(TEST_TAGS)),,echo 'Not run: the tests that mount file systems. They run when root calls make test.')

# The flags of the build, so that both use the same compiled packages.
lint: export CGO_ENABLED = 0
lint: export GOFLAGS += -trimpath
lint: ## Run gofmt, go vet (32-bit ARM too) and golangci-lint
	@unformatted=$$(gofmt -l $$(go list -tags $(ALL_TAGS) -f '{{.Dir}}' ./... | sort -u)); \
		test -z "$$unformatted" || { echo "gofmt would change:"; echo "$$unformatted"; exit 1; }
	go vet -tags $(ALL_TAGS) ./...
	GOARCH=arm GOARM=7 go vet -tags $(ALL_TAGS) ./...
	GOARCH=arm GOARM=7 go build -o /dev/null ./appliance/cmd/spillway
	golangci-lint run --build-tags $(ALL_TAGS) ./...

fuzz: ## Run each fuzz target in turn (FUZZTIME=30s)
	@set -e; grep -rE --include='*_test.go' --exclude-dir=.cache -o '^func Fuzz\w+' . | while IFS=': ' read -r file _ target; do \
		echo "$$target"; go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) "$$(dirname "$$file")"; \
	done

drill: build ## As root: kill, cut power and fill the disk, and judge what was stored (ARGS=-help)
	@$(GO_BUILD) -o bin/drill ./bench/drill
	$(WITH_SERVERS) bin/drill $(ARGS)

# A package's version must start with a digit and grow with each commit.
PACKAGE_VERSION ?= $(shell packaging/version.sh)
# Whoever made the commit answers for its packages, unless you say otherwise.
MAINTAINER ?= $(shell git log -1 --format='%an <%ae>' 2>/dev/null)
NFPM_VERSION := v2.48.0
NFPM := $(CURDIR)/.cache/nfpm-$(NFPM_VERSION)/nfpm
ARCHES ?= amd64 arm64 arm7
DIST ?= dist
PREFIX ?= /usr/local

.PHONY: package install test-packages

package: VERSION = $(PACKAGE_VERSION)
package: export NFPM := $(NFPM)
package: export PACKAGE_VERSION := $(PACKAGE_VERSION)
package: export MAINTAINER := $(MAINTAINER)
package install: export SOURCE_DATE_EPOCH := $(SOURCE_DATE_EPOCH)

package: $(NFPM) ## Write a deb and an rpm for amd64, arm64 and armv7, and their checksums, into dist/
	rm -f $(DIST)/spillway*.deb $(DIST)/spillway*.rpm
	set -e; work=$$(mktemp -d); trap 'rm -r "$$work"' EXIT; for arch in $(ARCHES); do \
		GOOS=linux GOARCH=$${arch%7} GOARM=7 $(GO_BUILD) -o "$$work/spillway" ./appliance/cmd/spillway; \
		packaging/package.sh "$$work/spillway" $$arch $(DIST); \
	done
	cd $(DIST) && sha256sum spillway*.deb spillway*.rpm >SHA256SUMS

$(NFPM):
	GOBIN='$(@D)' go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

install: build ## As root: install the program and its service (PREFIX=/usr/local, DESTDIR=)
	packaging/install.sh '$(DESTDIR)' '$(PREFIX)'

test-packages: package ## As root, on Debian: install, upgrade and remove the packages under a real systemd
	packaging/test/tree.sh .cache/systemd
	$(WITH_SERVERS) go test -count=1 -timeout=30m -tags packages -v $(ARGS) ./packaging/test

clean: ## Remove what was built
	rm -rf bin dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: bench soak bench-tool

bench-tool: ## Build bin/spillway-bench (GOARCH=arm64, or GOARCH=arm GOARM=7, for a gateway)
	$(GO_BUILD) -o bin/spillway-bench ./bench/cmd/spillway-bench

bench: build bench-tool ## Measure the daemon beside any installed peers (ARGS=-help)
	$(WITH_SERVERS) bin/spillway-bench -spillway bin/spillway $(ARGS)

soak: ## Run both profiles for 30 minutes with outages and client churn
	$(MAKE) bench ARGS="$(ARGS) soak"

.PHONY: test-fleet
test-fleet: ## Try every failure of a fleet in every mode, and time the takeovers
	$(WITH_SERVERS) go test -count=1 -v -timeout 30m -run '^TestFleet' $(ARGS) ./appliance/e2e -fleet
