"""Reports of the demo and of the paper's experiments."""
