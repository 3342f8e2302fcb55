"""The paper's experiments, run in-process on the embedded simulator."""
