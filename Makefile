PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

# With a sourced ROS 2, use it and skip the community wheels.
ifdef AMENT_PREFIX_PATH
VENV_FLAGS = --system-site-packages
else
ROS = ros
endif

# The tests start many interpreters, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint pytest bench model

demo: $(VENV)/.demo
	$(BIN)/ocular demo

test: lint pytest

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One worker more than two cores need, since the tests of nodes mostly wait.
pytest: $(VENV)/.test
	$(BIN)/python test/support/fill_cache.py
	$(BIN)/python -m pytest -n 3 --dist loadfile --no-loadscope-reorder

bench: $(VENV)/.test
	$(BIN)/python -m benchmarks

# The shipped model: 100 simulated minutes on each of the two roads that the demo does not drive.
model: $(VENV)/.test
	rm -rf build/bags && mkdir -p build/bags
	$(BIN)/ocular simulate --map icyMain --duration 6000 --seed 1 --out build/bags/icyMain
	$(BIN)/ocular simulate --map icyMiddle --duration 6000 --seed 2 --out build/bags/icyMiddle
	$(BIN)/ocular calibrate build/bags/icyMain build/bags/icyMiddle --config config/simulator.yaml --out models/icy_roads --force --no-transitions
	rm -r build/bags models/icy_roads/report.html

$(BIN)/python:
	$(PYTHON) -m venv $(VENV_FLAGS) $(VENV)

$(VENV)/.demo: setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".$(if $(ROS),[$(ROS)])"
	touch $@

$(VENV)/.test: setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile -e ".[$(ROS:%=%,)train,cluster,test,dev]"
	touch $@ $(VENV)/.demo
