# SPDX-License-Identifier: GPL-2.0
# README.md lists the pages that explain the targets and their variables.

KERNEL = 6.12
FUZZ_SECONDS = 60
SOAK_SECONDS = 1200
PREFIX = /usr/local

# The host's Python starts everything. `$(WITH) SET COMMAND` runs a command of the toolbox.
TASK = PYTHONPATH=vm python3 -m rdma_loom.cli.tasks
WITH = $(TASK) with
quote = '$(subst ','\'',$(1))'
option = $(if $(2),$(1) $(call quote,$(2)))
# Without the "=", pytest would take the folder for one of tests.
WHICH_KERNEL = --kernel $(call quote,$(KERNEL)) $(if $(KDIR),--kdir=$(call quote,$(KDIR)))
BUILD = $(TASK) build $(WHICH_KERNEL) $(call option,--modules,$(MODULES))
PYTEST = $(WITH) check python3 -m pytest $(WHICH_KERNEL) $(call option,-k,$(K)) $(call option,-n,$(JOBS)) \
	$(if $(STOCK),--stock) $(if $(SLOW),--slow) --junitxml=build/junit.xml $(ARGS)

.PHONY: help demo modules build check check-debug check-reference coverage fuzz soak bench \
	lint compile_commands.json install deb pin clean

help:
	@echo 'make demo      boot two guests and show the modules at work'
	@echo 'make check     run the tests; K=pattern, SUITE=name, KERNEL=series, KDIR=tree, JOBS=n'
	@echo 'make bench     measure against the in-tree drivers and TCP'
	@echo 'make modules   only build the modules'
	@echo 'README.md lists the pages that have the rest.'

demo:
	@vm/rdma-loom run $(WHICH_KERNEL) --link siw,sa,ib --nodes 2 --memory 1024 --on node1 \
		--timeout 600 -- vm/demo.sh </dev/null

modules:
	@$(BUILD)

build:
	@$(BUILD) --tests $(call option,--suites,$(SUITE))

check: build
	@$(PYTEST) $(addprefix tests/,$(SUITE))

check-debug:
	@$(MAKE) --no-print-directory check KERNEL=debug

check-reference:
	@$(MAKE) --no-print-directory check KERNEL=reference STOCK=1 SUITE=ucma

coverage: KERNEL = debug
coverage: build
	@rm -rf build/coverage
	@$(PYTEST) --coverage $(addprefix tests/,$(SUITE)); tests=$$?; \
		$(TASK) coverage $(WHICH_KERNEL) && exit $$tests

soak: SUITE = stress
soak: build
	@LOOM_SOAK_SECONDS=$(call quote,$(SOAK_SECONDS)) $(PYTEST) --slow -s -k $(call quote,$(or $(K),soak)) \
		tests/stress/test_soak.py tests/stress/test_cluster_soak.py

fuzz:
	@LOOM_FUZZ_SECONDS=$(call quote,$(FUZZ_SECONDS)) $(MAKE) --no-print-directory check SUITE=fuzz

bench:
	@PYTHONPATH=vm:ci python3 -m bench.main $(WHICH_KERNEL) $(ARGS)

lint:
	@ci/lint

compile_commands.json:
	@$(TASK) compile-commands $(WHICH_KERNEL)

install:
	@$(TASK) install --prefix $(call quote,$(PREFIX)) \
		$(call option,--destdir,$(DESTDIR))

deb:
	@$(WITH) deb ci/packaging/build-debs

pin:
	@$(TASK) pin

clean:
	rm -rf build compile_commands.json
