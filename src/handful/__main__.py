"""`python -m handful`."""

import sys

from handful.cli.main import main

sys.exit(main())
