# Each target installs the system packages it lacks. docs/development.md has the details.

CARGO ?= cargo
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
RELEASE := $(TARGET_DIR)/release/peeka
run_through = --config 'target."cfg(all())".runner=["$(CURDIR)/scripts/$(1)"]'
# Cargo builds as the user; only the finished program runs as root.
AS_ROOT := $(call run_through,as-root)

.PHONY: build run test test-unit pythons test-go test-kernels stress soak bench fuzz lint tools

build: tools
	$(CARGO) build --release --locked

run: build
	@scripts/as-root $(RELEASE) demo

PREFIX ?= /usr/local
install: build
	scripts/as-root install -D $(RELEASE) $(PREFIX)/bin/peeka

# ONLY=word runs the tests whose names hold that word. PEEKA_TRACES=directory adds its traces.
test: test-unit java-and-node
	@scripts/python-env test >/dev/null
	@scripts/fetch-libcs || echo "The tests of the newest glibc and of musl will fail." >&2
	@scripts/build-musl-python || echo "The tests of Python on musl will fail." >&2
	@scripts/install-go >/dev/null || echo "The tests will use only this system's Go." >&2
	@scripts/install-nodes 26 || echo "The tests will use only this system's Node." >&2
	$(CARGO) test --locked --test it $(AS_ROOT) $(ONLY)
	$(if $(PEEKA_TRACES),$(CARGO) test --locked --test it -- --ignored files::public::)

# These need neither root nor a quiet machine. Optimising the unit tests takes longer than it saves.
test-unit: tools
	@scripts/install-packages test
	$(CARGO) test --locked --bins --config profile.dev.package.peeka.opt-level=0 $(ONLY)
	$(if $(ONLY),,$(CARGO) test --locked --test it -- architecture:: why::snapshots::)

# Every supported CPython, for the tests. It needs micromamba.
pythons:
	@scripts/install-pythons >/dev/null

# Every supported Node, for the tests. It needs micromamba.
nodes:
	@scripts/install-nodes 20 22 24 26

.PHONY: nodes

# The tests of goroutines on more releases of Go, and other builds. It needs micromamba.
test-go: tools
	@scripts/test-go $(ONLY)

# The tests of Java, on every supported JDK. It needs micromamba.
test-java: tools java-and-node
	@scripts/install-jdks
	$(CARGO) test --locked --test it $(AS_ROOT) java::

.PHONY: test-java

# GUESTS="5.10 6.12x16" picks kernels and CPU counts, and ONLY=word tests.
test-kernels: tools
	@scripts/install-packages kernels
	$(CARGO) test --locked --test it $(call run_through,guest/run) -- $(ONLY)

# STRESS_SECONDS sets the length of the long run.
STRESS_SECONDS ?= 600
stress: tools
	@scripts/install-packages test
	PEEKA_STRESS_SECONDS=$(STRESS_SECONDS) $(CARGO) test --locked --test it $(AS_ROOT) -- \
	    --include-ignored --nocapture --test-threads=1 $(or $(ONLY),stress:: limits:: identity::)

# SOAK_SECONDS sets how long `watch` stays beside a healthy service.
SOAK_SECONDS ?= 1800
soak: tools $(if $(PEEKA),,build)
	PEEKA=$(abspath $(or $(PEEKA),$(RELEASE))) PEEKA_SOAK_SECONDS=$(SOAK_SECONDS) \
	    $(CARGO) test --locked --test it $(AS_ROOT) -- --ignored --nocapture watch::soak::

# ONLY=part runs one part, and PEEKA=path measures another binary.
bench: tools $(if $(PEEKA),,build)
	@scripts/install-packages bench
	@scripts/python-env test >/dev/null
	@scripts/fetch-peers || echo "The benchmarks will leave out the newest peers." >&2
	PEEKA=$(abspath $(or $(PEEKA),$(RELEASE))) \
	    $(CARGO) bench --locked --profile dev --bench suite $(AS_ROOT) -- $(ONLY)

INCIDENTS := $(TARGET_DIR)/incidents
incident-programs: tools java-and-node $(if $(PEEKA),,build)
	@scripts/install-packages score
	@scripts/fetch-libcs
	@mkdir -p $(INCIDENTS)
	@$(MAKE) --silent --directory incidents \
	    BUILD="$$(realpath $(INCIDENTS))" LIBCS="$$(realpath $(TARGET_DIR)/libcs)"

# ONLY="words" picks cases by name, and TOPIC="names" by topic. RUNS=n stages each n times.
# PEEKA=path scores another binary, and KEEP=directory saves the reports there.
score: incident-programs
	@scripts/as-root incidents/score.py --peeka $(or $(PEEKA),$(RELEASE)) --programs $(INCIDENTS) \
	    --runs $(or $(RUNS),1) $(if $(KEEP),--keep $(KEEP)) --topic $(TOPIC) --only $(ONLY)

# KEEP=directory saves the recordings there, and uses those that it has already.
score-diff: incident-programs
	@scripts/as-root incidents/compare.py --peeka $(or $(PEEKA),$(RELEASE)) --programs $(INCIDENTS) \
	    $(if $(KEEP),--keep $(KEEP))

# Java and Node often come from elsewhere than the distribution.
java-and-node:
	@command -v javac >/dev/null || scripts/install-packages java
	@command -v node >/dev/null || scripts/install-packages node

.PHONY: score score-diff incident-programs java-and-node

dist: tools
	@scripts/build-static
	@scripts/dist $(RELEASE)

# ONLY="tarball deb" picks ways to install.
test-dist: dist
	@scripts/install-packages dist kernels
	@scripts/test-dist $(ONLY)

# The tests of test-kernels, cross-built with the oldest Rust that peeka supports.
test-arm64: tools
	@scripts/install-packages kernels arm64
	GUESTS="$(or $(GUESTS),6.12)" scripts/cargo-arm64 test --locked --test it -- $(ONLY)

.PHONY: install dist test-dist test-arm64

# SECONDS for each target of fuzz/, or for those that ONLY names.
fuzz: tools
	@scripts/install-packages test
	@scripts/fuzz $(or $(SECONDS),60) $(ONLY)

lint: tools java-and-node
	@scripts/install-packages lint
	@scripts/lint

tools:
	@scripts/check-rust
	@scripts/install-packages build
