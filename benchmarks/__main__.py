"""Runs the benchmarks, each on one thread, and prints a row for every comparison."""

import importlib
import os
import sys

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

DEFAULT = ("frames", "compressed", "colour", "predictions", "planner", "learning")
DEFAULT += ("node", "guard", "startup", "calibrate")
ON_REQUEST = ("closed_loop",)

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - {*DEFAULT, *ON_REQUEST}:
        sys.exit(
            f"no benchmark {', '.join(unknown)}: choose from {', '.join(DEFAULT + ON_REQUEST)}"
        )
    # For both sides, or page faults would make each time depend on the benchmarks before it.
    importlib.import_module("ocular_ros.nodes.spinning").keep_freed_memory()
    for name in sys.argv[1:] or DEFAULT:
        module = importlib.import_module(f"benchmarks.{name}")
        print(f"\n{name}: {module.__doc__.splitlines()[0]}", flush=True)
        module.run()
