# SPDX-License-Identifier: GPL-2.0
# Compiles kernel/mem into a driver, so that no object belongs to two modules:
#	include $(src)/../mem/mem.mk
#	loom_example-y += $(loom-mem-objs)
loom-mem-objs := mem_region.o mem_span.o mem_explain.o

$(obj)/mem_%.o: $(src)/../mem/%.c FORCE
	$(call cmd,force_checksrc)
	$(call if_changed_rule,cc_o_c)
