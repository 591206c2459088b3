"""The guests of one run together, and what they share with the host."""
