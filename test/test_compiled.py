import subprocess
import sys
from pathlib import Path

from support.cli import ROOT

INNER = """
from ocular_ros.compiled import compiled
FACTOR = {}
@compiled
def inner():
    return {}
"""
OUTER = """
from inner import FACTOR, inner
from ocular_ros.compiled import compiled
@compiled
def scaled():
    return FACTOR * inner()
print(scaled(), sum(scaled.stats.cache_hits.values()))
"""


def test_cached_machine_code_follows_a_change_in_another_file(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    Path("outer.py").write_text(OUTER)
    for factor, value, printed in (
        (2, 3, "6 0"),
        (2, 3, "6 1"),
        (2, 50, "100 0"),
        (7, 50, "350 0"),
    ):
        if printed.endswith("0"):
            Path("inner.py").write_text(INNER.format(factor, value))
        run = subprocess.run([sys.executable, "-B", "outer.py"], capture_output=True, text=True)
        assert run.stdout.strip() == printed, run.stderr
