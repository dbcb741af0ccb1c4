# Builds the programs that the incidents run into BUILD. LIBCS is what scripts/fetch-libcs filled.
# `make score`, at the top of the repository, sets both.
#
# Each program is built as its kind usually is, so most have neither debug data nor frame pointers.

WARNINGS := -Wall -Werror

# Goroutines and the collector change with Go's version, so the newest one is used if it can be had.
ifneq ($(shell command -v micromamba),)
GO := $(BUILD)/go/bin/go
else
GO := $(shell command -v go)
endif

PROGRAMS := native loadgen broker cppsvc gosvc rssvc javasvc nodesvc pysvc \
    convoy-musl futex2 io_uring join-new-glibc rust_condvar rust_mutex rwlock_reader

# $(call write_launcher,COMMAND) makes the target a script that becomes that command.
write_launcher = printf '%s\n' '$(SHEBANG)' 'exec $(1) "$$@"' >$@ && chmod +x $@
SHEBANG := \#!/bin/sh

.PHONY: all
.DELETE_ON_ERROR:
all: $(addprefix $(BUILD)/,$(PROGRAMS))

$(BUILD)/native: $(wildcard programs/native/*)
	gcc $(WARNINGS) -O2 -g -pthread $(filter %.c,$^) -o $@

$(BUILD)/%: programs/%.cpp
	g++ $(WARNINGS) -std=c++17 -O2 -pthread $< -o $@

$(BUILD)/go/bin/go:
	micromamba create --quiet --yes --override-channels -c conda-forge -p $(BUILD)/go go-nocgo

$(BUILD)/gosvc: programs/gosvc.go | $(GO)
	CGO_ENABLED=0 $(GO) build -o $@ $<

$(BUILD)/rssvc: $(wildcard programs/rssvc/Cargo.* programs/rssvc/src/*)
	cargo build --quiet --release --locked --manifest-path programs/rssvc/Cargo.toml \
	    --target-dir $(BUILD)/cargo
	cp $(BUILD)/cargo/release/rssvc $@

$(BUILD)/javasvc: programs/JavaSvc.java
	javac -d $(BUILD)/classes $<
	$(call write_launcher,java -cp $(BUILD)/classes JavaSvc)

$(BUILD)/nodesvc: programs/nodesvc.js
	cp $< $@.js
	$(call write_launcher,node $@.js)

$(BUILD)/pysvc: programs/pysvc.py
	cp $< $@.py
	$(call write_launcher,/usr/bin/python3 $@.py)

$(BUILD)/%: small/%.c
	gcc $(WARNINGS) -O2 -pthread $< -o $@

$(BUILD)/%: small/%.rs
	rustc --edition 2021 -O $< -o $@

$(BUILD)/convoy-musl: small/convoy.c $(LIBCS)/contents
	gcc $(WARNINGS) -specs $(LIBCS)/musl/gcc.specs -O2 -pthread $< -o $@

$(BUILD)/join-new-glibc: $(BUILD)/join $(LIBCS)/contents
	$(call write_launcher,$(LIBCS)/glibc/lib/ld.so --library-path $(LIBCS)/glibc/lib $<)
