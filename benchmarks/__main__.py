"""Run the benchmarks and print Markdown tables."""

import argparse
import importlib
import os
import platform
from pathlib import Path

NAMES = ["select", "race", "claims", "smrs", "columns", "media", "tables", "scaling", "grid"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets; see docs/benchmarks.md")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(NAMES)}")
    parser.add_argument("--quick", action="store_true", help="small sizes, only to see that it runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for name in arguments.names or NAMES:
        importlib.import_module(f"benchmarks.{name}").run(arguments.data, arguments.quick)
