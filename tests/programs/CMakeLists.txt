# SPDX-License-Identifier: GPL-2.0
loom_suite_uses(programs)
