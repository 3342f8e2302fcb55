"""Side-by-side timings. Run `make bench`, or `python -m benchmarks NAME...` for some."""

import sys
from pathlib import Path

# The tests' encoders of camera dialects serve here too.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test"))
