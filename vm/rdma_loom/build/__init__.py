"""What a guest runs: its kernel, our modules and our programs."""
