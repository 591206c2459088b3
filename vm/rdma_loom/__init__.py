"""The launcher of rdma-loom: guests with software RDMA links, on any x86-64 Linux."""

import importlib.util
import sys

# Older Pythons can parse this file, and no other of the package.
if sys.hexversion < 0x030A0000 or not importlib.util.find_spec("_lzma"):
    sys.stderr.write("rdma-loom: put a python3 of 3.10 or later, built with lzma, first on PATH.\n")
    sys.exit(125)
