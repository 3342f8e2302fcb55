"""The embedded simulator, the paper's baselines and its experiments."""
