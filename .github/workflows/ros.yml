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
