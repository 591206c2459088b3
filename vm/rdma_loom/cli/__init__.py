"""The commands: those of `rdma-loom`, and those behind the Makefile."""
