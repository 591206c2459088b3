"""Debian's packages, checked and unpacked in the cache, and never installed."""
