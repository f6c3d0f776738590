"""The ingotexec command of a wheel."""

import os
import sys
from pathlib import Path


def main() -> None:
    os.execv(Path(__file__).parent / "bin/ingotexec", sys.argv)
