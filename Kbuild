# SPDX-License-Identifier: GPL-2.0
# Each folder of kernel/ with a Kbuild file is built. LOOM_TESTS=y adds tests/support/kernel/.
# LOOM_MODULES="siw ucma" builds only the folders that it names.

# Said here, once, and not by the compiler for each file.
loom-series := $(shell expr $(VERSION) \* 100 + $(PATCHLEVEL))
ifneq ($(shell expr 601 \<= $(loom-series) \& $(loom-series) \<= 703),1)
$(error rdma-loom supports Linux 6.1 to 7.3, and this is $(VERSION).$(PATCHLEVEL))
endif

loom-roots := kernel $(if $(LOOM_TESTS),tests/support/kernel)
loom-files := $(foreach root,$(loom-roots),$(foreach name,$(or $(LOOM_MODULES),*),\
	$(wildcard $(src)/$(root)/$(name)/Kbuild)))
loom-folders := $(patsubst $(src)/%/Kbuild,%,$(loom-files))

include $(dir $(lastword $(MAKEFILE_LIST)))kernel/compat/probe.mk

subdir-ccflags-y += -I$(src)/kernel/include -I$(src)/uapi $(loom-probed-flags)

obj-m += $(addsuffix /,$(loom-folders))

# Kbuild enters a folder by making its name, and so does that after the probes. Cleaning needs none.
ifeq ($(filter %/Makefile.clean,$(MAKEFILE_LIST)),)
$(addprefix $(obj)/,$(loom-folders)): $(loom-probed)
endif
