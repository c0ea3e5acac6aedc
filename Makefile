# The images hold static binaries. Everything here is built that way, so that the targets share one build.
TARGET := $(shell rustc -vV 2>/dev/null | sed -n 's/^host: //p')
CARGO := CARGO_BUILD_TARGET=$(TARGET) RUSTFLAGS="$(if $(findstring linux,$(TARGET)),-C target-feature=+crt-static)" cargo
OUT := $(or $(CARGO_TARGET_DIR),target)/$(TARGET)
# With a test among its targets, its dependencies have the features that `cargo test` gives them, and are built once.
DEBUG_BUILD := $(CARGO) build --locked --workspace --bins --test cluster
SCRIPTS := .ci/run examples/kazoo/run $(wildcard scripts/*)
VENV := $(or $(CARGO_TARGET_DIR),target)/venv
RUFF := --no-cache --config clients/python/pyproject.toml .
MYPY := $(VENV)/bin/mypy --strict --cache-dir $(VENV)/mypy-cache
PYTEST := $(abspath $(VENV))/bin/pytest
# The Python tests that run the programs of a profile.
python-tests = TELLTALE_TEST_SIDECAR=$(abspath $(OUT))/$(1)/telltale-sidecar TELLTALE_TEST_CLI=$(abspath $(OUT))/$(1)/telltale \
  $(PYTEST) -q -p no:cacheprovider
BENCH := $(or $(CARGO_TARGET_DIR),target)/bench
MEASURE := $(VENV)/bin/python -B bench/measure.py $(OUT)/release $(BENCH)
SOAK := scripts/with-cluster $(VENV)/bin/python -Bu soak/run.py $(or $(CARGO_TARGET_DIR),target)/soak
RUST_TESTS := $(CARGO) test --frozen --workspace
# It takes minutes of CPU, so it runs while the cluster tests wait.
LONG_TEST := no_sequence_breaks_a_promise
PICKED := $(if $(ONLY),-k '$(ONLY)' || [ $$? = 5 ])

.NOTPARALLEL:
.PHONY: help demo up soak short-soak test unit histories lint generate binaries image images dist try-dist bundles kazoo bench down test-build debug-images servers can-run-cluster

help:
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile

demo: debug-images ## the whole path, in a throwaway cluster; KEEP=1 leaves it up
	@scripts/with-cluster scripts/demo

up: debug-images ## a throwaway cluster that has the images, with nothing installed
	@KEEP=1 scripts/with-cluster true

# The cluster tests mostly wait, so those of the bundles run beside them.
test: can-run-cluster test-build debug-images servers ## unit, property, server and cluster tests; ONLY=word picks some by name
	$(call python-tests,debug) clients/python soak $(PICKED)
	@(env --default-signal=INT $(call python-tests,debug) bundles $(PICKED)) & \
	TELLTALE_TEST_PYTEST=$(PYTEST) scripts/with-cluster sh -c 'scripts/install >/dev/null || exit; \
	  nice -n 19 env $(RUST_TESTS) --test machine -- $(if $(ONLY),$(ONLY),$(LONG_TEST)) & \
	  $(RUST_TESTS) --no-fail-fast -- --include-ignored --test-threads 4 --skip $(LONG_TEST) $(ONLY); \
	  status=$$?; wait $$! && exit $$status'; \
	status=$$?; wait $$! && exit $$status

unit: $(VENV)/ready ## the tests that need no cluster and no server
	$(CARGO) test --locked --workspace
	$(call python-tests,debug) clients/python soak

soak: images $(VENV)/ready ## 20 minutes of faults in a throwaway cluster, and their audit; SEED=N and MINUTES=N vary it
	@$(SOAK) --seed $(or $(SEED),1) --minutes $(or $(MINUTES),20)

short-soak: debug-images $(VENV)/ready
	@$(SOAK) --seed 17 --minutes 1.2 --faults 12

bundles: binaries servers $(VENV)/ready ## each ready-made bundle through 200,000 checks of a healthy system, under faults
	TELLTALE_CHECKS=200000 $(call python-tests,release) bundles --capture=no -k 'healthy$(if $(ONLY), and $(ONLY))'

kazoo: binaries ## checkers derived from kazoo's own tests, and their scores
	TELLTALE=$(OUT)/release/telltale examples/kazoo/run $(or $(CARGO_TARGET_DIR),target)/kazoo

bench: images $(BENCH)/ready ## the figures of docs/performance.md; ONLY='names' picks some
	$(if $(filter-out fleet,$(or $(ONLY),all)),@bash -c '. scripts/common.sh; $(MEASURE) $(filter-out fleet,$(ONLY))')
	$(if $(filter fleet,$(or $(ONLY),fleet)),@scripts/with-cluster sh -c 'scripts/install >/dev/null && $(MEASURE) fleet')

histories: ## the cases in FROM, which has a runner named acceptance
	$(DEBUG_BUILD)
	$(FROM)/acceptance $(OUT)/debug/telltale

lint: $(VENV)/ready ## rustfmt, Clippy, cargo-deny, shellcheck, ruff and mypy
	cargo fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	scripts/tools cargo-deny
	bash -c '. scripts/common.sh; cargo-deny --locked check licenses bans sources'
	shellcheck --external-sources $(SCRIPTS)
	$(VENV)/bin/ruff format --check $(RUFF)
	$(VENV)/bin/ruff check $(RUFF)
	$(MYPY) --python-version 3.9 clients/python/src
	MYPYPATH=clients/python/src $(MYPY) --ignore-missing-imports $(wildcard bundles/*/telltale_*.py) \
	  examples/kazoo examples/otel examples/tutorial examples/shelf/serve.py examples/shelf/shelf.py
	$(MYPY) --ignore-missing-imports bench
	MYPYPATH=clients/python/src $(MYPY) $(filter-out soak/test_%,$(wildcard soak/*.py))

generate: ## the CRD manifests and docs/reference, from their sources
	TELLTALE_GENERATE=1 $(CARGO) test --workspace --test manifests --test manual up_to_date

image: binaries ## Telltale's image, as target/images/telltale.tar; REPOSITORY=NAME names it
	@scripts/images $(OUT)/release telltale

images: binaries ## that and the demo's
	@scripts/images $(OUT)/release

dist: binaries ## a release in dist/: binaries, image, chart and a one-file manifest
	@scripts/dist $(OUT)/release

try-dist: dist images ## the demo, and `cargo install`, from outside the checkout
	@scripts/try-dist

binaries:
	@[ "$$(uname -s)" = Linux ] || { echo "error: static binaries can be built only on Linux" >&2; exit 1; }
	$(CARGO) build --locked --workspace --release

down: ## remove the throwaway cluster
	@scripts/cluster down

test-build: $(VENV)/ready
	$(DEBUG_BUILD)
	$(CARGO) test --locked --workspace --no-run

debug-images: can-run-cluster
	$(DEBUG_BUILD)
	@scripts/images $(OUT)/debug

servers:
	@scripts/tools
	@scripts/servers

can-run-cluster:
	@scripts/cluster check

$(VENV)/ready: clients/python/requirements-dev.txt bundles/tests/requirements.txt bench/requirements.txt
	python3 -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check $(addprefix --requirement ,$^)
	@touch $@

$(BENCH)/ready: $(VENV)/ready
	$(VENV)/bin/pip install --quiet --disable-pip-version-check reelay==25.0.0
	cargo install --quiet --locked --root $(BENCH) rtlola-cli@0.1.2
	@touch $@
