"""python -m pillion_lab"""

import sys

from pillion_lab.cli import main

sys.exit(main())
