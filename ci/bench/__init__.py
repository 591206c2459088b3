"""The driver of `make bench`. userspace/bench has the workloads."""
