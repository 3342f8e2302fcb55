"""`python -m ocular_ros` is `ocular`."""

import sys

from ocular_ros.cli import main

sys.exit(main())
