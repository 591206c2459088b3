# SPDX-License-Identifier: GPL-2.0
# Compiles kernel/common into a driver, in the same way as ../mem/mem.mk.
loom-common-objs := common_fault.o common_mapping.o common_why.o

$(obj)/common_%.o: $(src)/../common/%.c FORCE
	$(call cmd,force_checksrc)
	$(call if_changed_rule,cc_o_c)
