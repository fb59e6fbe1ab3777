# make                   build an install tree in target/stage
# make install PREFIX=   install it (DESTDIR is honoured); the tree may be moved afterwards
# make demo              run an example on 4 PEs
# make test              run every test
# make test-rdma         run some of them on the verbs provider, in an emulated machine
# make bench             time everything beside the installed peers (BENCH=--help)
# make headers           render include/ again, after a change to shmem-sys
#
# PROFILE=quick builds faster and runs slower. SETUP=true skips the installation of missing packages.

PREFIX ?= /usr/local
PROFILE ?= release
SETUP ?= scripts/setup
OBJCOPY ?= objcopy
NM ?= nm

BUILD := target/$(PROFILE)
STAGE := target/stage
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
SONAME := libshmem.so.$(firstword $(subst ., ,$(VERSION)))
SYSTEM_LIBS := -lpthread -ldl -lm

.PHONY: all stage libraries install demo test test-rdma bench headers clean
.DELETE_ON_ERROR:

all:
	@$(SETUP) build
	@$(MAKE) --no-print-directory stage

# The second make starts after cargo, and so sees whether the archive has changed.
stage:
	cargo build --profile $(PROFILE) --target-dir target -p ferrite -p oshrun
	@$(MAKE) --no-print-directory libraries
	@$(call install-tree,$(STAGE))

install: all
	$(call install-tree,$(DESTDIR)$(PREFIX))

demo: all
	$(STAGE)/bin/oshcc -O2 -Wall -Wextra -Werror examples/histogram.c -o target/histogram
	$(STAGE)/bin/oshrun -n 4 target/histogram

test:
	@$(SETUP) test
	@$(MAKE) --no-print-directory stage
	cargo build --target-dir target -p strict-fabric
	cargo nextest run --workspace --no-fail-fast
	cargo test --workspace --doc
	RUSTFLAGS="--cfg loom" cargo test -p shmem-core --lib --target-dir target/loom loom_

test-rdma:
	@$(SETUP) rdma
	@$(MAKE) --no-print-directory stage
	tests/rdma/run

bench:
	@$(SETUP) bench
	@$(MAKE) --no-print-directory stage
	bench/run $(BENCH)

headers:
	cargo run -q -p shmem-generator

clean:
	rm -rf target

libraries: $(BUILD)/$(SONAME) $(BUILD)/libshmem.a $(BUILD)/shmem.pc
	@:

# rustc's own shared libraries hide C symbols and weak aliases, so ours is linked from its archive. The two -u pull in
# the Rust entry points and the C ones. nodelete: the helper thread and the exit handlers outlive a dlclose.
$(BUILD)/$(SONAME): $(BUILD)/libferrite.a src/exports.map Makefile
	$(CC) -shared -o $@ $(LDFLAGS) -Wl,-soname,$(SONAME),--version-script=src/exports.map \
	    -Wl,--gc-sections,--as-needed,-z,defs,-z,nodelete,-z,relro,-z,now \
	    -Wl,-u,pshmem_init,-u,pshmem_pcontrol $< $(SYSTEM_LIBS)

# One object in which only the public symbols are global, so that our copy of Rust's standard library cannot clash with
# a program's. Section groups are dissolved because a linker would discard ours for another of the same name.
$(BUILD)/libshmem.a: $(BUILD)/libferrite.a $(BUILD)/$(SONAME)
	$(NM) --dynamic --defined-only --format=just-symbols $(BUILD)/$(SONAME) > $(BUILD)/public.txt
	echo __wrap__Fork >> $(BUILD)/public.txt
	sed 's/.*/EXTERN(&)/' $(BUILD)/public.txt > $(BUILD)/public.ld
	$(LD) -r --gc-sections --force-group-allocation -u pshmem_init -o $(BUILD)/shmem.o $(BUILD)/public.ld $<
	$(OBJCOPY) --keep-global-symbols=$(BUILD)/public.txt -R .llvmbc -R .llvmcmd $(BUILD)/shmem.o
	$(AR) rcs $@ $(BUILD)/shmem.o

$(BUILD)/shmem.pc: src/shmem.pc.in Cargo.toml Makefile
	sed 's/@VERSION@/$(VERSION)/; s/@SYSTEM_LIBS@/$(SYSTEM_LIBS)/' $< > $@

install-tree = scripts/install-tree $(BUILD) $(SONAME) '$(subst ','\'',$1)'
