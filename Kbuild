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

subdir-ccflags-y += -I$(src)/kernel/include -I$(src)/uapi
subdir-ccflags-y += -include $(src)/kernel/compat/compat.h

obj-m += $(patsubst $(src)/%Kbuild,%,$(loom-files))
