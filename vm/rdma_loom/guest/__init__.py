"""One QEMU guest, and the channel to its agent."""
