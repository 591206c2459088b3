"""The nodes of a cluster together, and what they share with each other and with the host."""
