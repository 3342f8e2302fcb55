name: ROS 2

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy, kilted]
    container:
      image: ros:${{ matrix.distro }}
      options: --shm-size=1g
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - name: Install system dependencies
        run: |
          apt-get update
          apt-get install -y make python3-venv
          rosdep update --rosdistro "$ROS_DISTRO"
          rosdep install -y --from-paths . --rosdistro "$ROS_DISTRO"
      - name: Build and test
        run: |
          # shellcheck disable=SC1090
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          make .venv/.test
          .venv/bin/python -m colcon build --paths .
          # shellcheck disable=SC1091
          source install/setup.bash
          .venv/bin/python -m pytest

  oldest:
    name: the lowest versions that setup.py allows
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      - run: |
          pip install uv
          uv venv
          uv pip install --resolution lowest-direct -e ".[train]"
          uv pip install "pytest<9" hypothesis
          .venv/bin/python -m pytest test/test_released_formats.py test/test_reports.py
          .venv/bin/python -m pytest test/test_commands.py -k two_commands
