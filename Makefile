# make                   build an install tree in target/stage
# make install PREFIX=   install it (DESTDIR is honoured); the tree may be moved afterwards
# make dist              pack it into dist/, as a tarball and a Debian package
# make demo              run an example on 4 PEs
# make test              run every test; ONLY=FILTERSET chooses among those of cargo-nextest
# make test-rdma         run some of them on the verbs provider, in an emulated machine
# make test-numa         check where pages lie, in an emulated machine with two NUMA nodes
# make bench             time everything beside the installed peers (BENCH=--help)
# make headers           render include/ again, after a change to shmem-sys
#
# The first three install no packages: they print the command for what is missing. The demo, the tests and the benchmarks
# install what they need, unless SETUP=true is given. PROFILE=quick builds faster and runs slower.
# ARMCI is built for each MPI that is found, and for the one whose compiler MPICC= names.
# GLIBC=DIR links against the glibc in that sysroot. FEATURES=portable leaves out the code that is x86-64's alone.

PREFIX ?= /usr/local
PROFILE ?= release
ONLY ?= all()
SETUP ?= scripts/setup
OBJCOPY ?= objcopy
NM ?= nm

BUILD := target/$(PROFILE)
STAGE := target/stage
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
SONAME := libshmem.so.$(firstword $(subst ., ,$(VERSION)))
GFORTRAN_ENTRIES := $(foreach version,12 15 16,libshmem_gfortran$(version).a)
SYSTEM_LIBS := -lpthread -ldl -lm
# As oshcc does it: without the wrapper, a fully static program's forked child would write to its parent's C library.
STATIC_FLAGS := -Wl,--wrap=_Fork,--undefined=_Fork $(SYSTEM_LIBS)

ifdef GLIBC
# Shared libraries of this machine, such as libgcc_s, name symbols of its own glibc. The target's copies do not.
GLIBC_FLAGS := --sysroot=$(abspath $(GLIBC)) -B$(abspath $(GLIBC))/usr/lib64 -Wl,--allow-shlib-undefined
GLIBC_LIBS := -L$(abspath $(GLIBC))/usr/lib64
CARGO_FLAGS := RUSTFLAGS='$(RUSTFLAGS) $(GLIBC_LIBS) $(addprefix -Clink-arg=,$(GLIBC_FLAGS))'
endif

.PHONY: all stage derived install dist demo test test-rdma test-numa bench headers clean
.DELETE_ON_ERROR:

all:
	@scripts/check-needs
	@$(MAKE) --no-print-directory stage

# The second make starts after cargo, and so sees whether the archive has changed.
stage:
	$(CARGO_FLAGS) cargo build --profile $(PROFILE) --target-dir target --features '$(FEATURES)' \
	    -p ferrite -p oshrun -p oshcheck -p ferrite-packaging
	@$(MAKE) --no-print-directory derived
	@MPICC='$(MPICC)' AR='$(AR)' LDFLAGS='$(GLIBC_LIBS) $(GLIBC_FLAGS) $(LDFLAGS)' scripts/build-armci $(BUILD) $(SONAME)
	@$(call install-tree,$(STAGE))

# Under sudo there is seldom a cargo, and what the user has built is installed.
install: $(if $(shell command -v cargo),all)
	$(call install-tree,$(DESTDIR)$(PREFIX))

# From a new tree, since the stage keeps the files of earlier builds.
dist: all
	rm -rf $(BUILD)/tree
	$(call install-tree,$(BUILD)/tree)
	scripts/package $(BUILD)/tree dist

demo:
	@$(SETUP) build
	@$(MAKE) --no-print-directory all
	$(STAGE)/bin/oshcc -O2 -Wall -Wextra examples/histogram.c -o target/histogram
	$(STAGE)/bin/oshrun -n 4 target/histogram

test:
	@$(SETUP) test
	@$(MAKE) --no-print-directory all
	cargo build -p strict-fabric --target-dir target
	scripts/count-skipped target/skipped cargo nextest run --workspace --no-fail-fast -E '$(ONLY)'
	cargo test --workspace --doc
	RUSTFLAGS="--cfg loom" cargo test -p shmem-core --lib --target-dir target/loom loom_
	@scripts/count-skipped target/skipped

# A warning in our C fails the tests. It must not fail a user's build, whose compiler may know newer ones.
test: export FERRITE_WERROR = 1

test-rdma:
	@$(SETUP) rdma
	@$(MAKE) --no-print-directory stage
	tests/rdma/run

test-numa:
	@$(SETUP) rdma
	@$(MAKE) --no-print-directory stage
	tests/numa/run

bench:
	@$(SETUP) bench
	@$(MAKE) --no-print-directory stage
ifeq ($(shell id -u),0)
	bench/run $(BENCH)
else
	@# Test hosts need root, which seldom has a cargo, and whose builds would lock the user out of target/.
	bench/run $(BENCH) --rounds 0
	sudo --preserve-env env "PATH=$$PATH" bench/run $(BENCH)
endif

headers:
	cargo run -q -p shmem-generator

clean:
	rm -rf target dist

derived: $(addprefix $(BUILD)/,$(SONAME) libshmem.a $(GFORTRAN_ENTRIES) shmem.pc shmem-config.cmake shmem-config-version.cmake share)
	@:

# rustc's own shared libraries hide C symbols and weak aliases, so ours is linked from its archive. Each -u pulls in
# one module of entry points. nodelete: our threads and the exit handlers outlive a dlclose. symbolic: each
# entry point refers to its own profiling name, which would cost the loader a search at every start.
$(BUILD)/$(SONAME): $(BUILD)/libferrite.a src/exports.map Makefile
	$(CC) -shared -o $@ $(GLIBC_LIBS) $(GLIBC_FLAGS) $(LDFLAGS) -Wl,-soname,$(SONAME),--version-script=src/exports.map \
	    -Wl,--gc-sections,--as-needed,-Bsymbolic-functions,-z,defs,-z,nodelete,-z,relro,-z,now \
	    -Wl,-u,pshmem_init,-u,pshmem_pcontrol,-u,ferrite_ARMCI_Init,-u,ferrite_caf_init $< $(SYSTEM_LIBS)

# One object in which only the public symbols are global, so that our copy of Rust's standard library cannot clash with
# a program's. Section groups are dissolved because a linker would discard ours for another of the same name.
$(BUILD)/libshmem.a: $(BUILD)/libferrite.a $(BUILD)/$(SONAME)
	$(NM) --dynamic --defined-only --format=posix $(BUILD)/$(SONAME) | cut -d' ' -f1 > $(BUILD)/public.txt
	echo __wrap__Fork >> $(BUILD)/public.txt
	sed 's/.*/EXTERN(&)/' $(BUILD)/public.txt > $(BUILD)/public.ld
	$(LD) -r --gc-sections --force-group-allocation -u pshmem_init -o $(BUILD)/shmem.o $(BUILD)/public.ld $<
	$(OBJCOPY) --keep-global-symbols=$(BUILD)/public.txt -R .llvmbc -R .llvmcmd $(BUILD)/shmem.o
	$(AR) rcs $@ $(BUILD)/shmem.o

# The names by which one range of gfortran's versions calls the coarray runtime. Building them takes no gfortran.
$(BUILD)/libshmem_gfortran%.a: coarray/entries.c Makefile
	$(CC) -O2 -fPIC -fno-plt -Wall -Wextra $(if $(FERRITE_WERROR),-Werror) -DGFORTRAN=$* -c -o $(@:.a=.o) $<
	$(AR) rcs $@ $(@:.a=.o)

$(BUILD)/%: packaging/%.in Cargo.toml Makefile
	sed 's/@VERSION@/$(VERSION)/; s/@SONAME@/$(SONAME)/; s/@STATIC_FLAGS@/$(STATIC_FLAGS)/' $< > $@

$(BUILD)/share: $(BUILD)/ferrite-packaging Cargo.lock include/shmem.h include/shmemx.h
	rm -rf $@
	$< $@

install-tree = scripts/install-tree $(BUILD) $(SONAME) '$(subst ','\'',$1)'
