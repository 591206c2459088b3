# SPDX-License-Identifier: GPL-2.0
# Makes $(loom-probed), a header with a LOOM_HAVE_ macro for each probe of probe.c that holds.
#
# Reading the kernel's headers takes a second, so all probes share two compilations. The first
# takes every first branch, and the probes that the errors point into are struck off. The second
# takes the branches so chosen and must succeed: an error with any other cause stops the build.

loom-probed := $(obj)/probed.h
loom-probed-flags := -include $(loom-probed) -include $(src)/kernel/compat/compat.h

loom-probe-cc = $(CC) $(subst $(loom-probed-flags),,$(c_flags)) -w -fsyntax-only -include $@.tmp $<

# Reads the compiler's messages and then probe.c, and defines each probe that no message names.
loom-probe-sift = awk -F '[: ]' ' \
	FILENAME != "$<" { if ($$1 ~ /probe\.c$$/) failed[$$2] = 1; next } \
	/^.ifdef LOOM_HAVE_/ { probe = $$2 } \
	FNR in failed { probe = "" } \
	/^.endif/ && probe { print "$(pound)define " probe; probe = "" }'

# The release is in the command, so that a build for another kernel asks again.
quiet_cmd_loom_probe = PROBE   $@
      cmd_loom_probe = \
	$(loom-probe-sift) $< >$@.tmp; \
	answers=$$($(loom-probe-cc) -fdiagnostics-color=never 2>&1 | $(loom-probe-sift) - $<); \
	printf '/* Linux %s */\n%s\n' '$(KERNELRELEASE)' "$$answers" >$@.tmp; \
	$(loom-probe-cc) || { \
		echo >&2 'rdma-loom: cannot tell what Linux $(KERNELRELEASE) offers: see the errors above.'; \
		exit 1; \
	}; \
	mv $@.tmp $@; \
	sed -i 's,[^ ]*$(@F)\.tmp,,' $(depfile)

$(loom-probed): $(src)/kernel/compat/probe.c FORCE
	$(call if_changed_dep,loom_probe)

targets += probed.h
clean-files += probed.h.tmp
