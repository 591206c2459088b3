"""The process that owns a lasting cluster, and how the other commands reach it."""
