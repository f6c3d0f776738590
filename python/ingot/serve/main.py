"""The ingot-serve command of a wheel. It becomes the native server, unless it is to run servers on a cluster."""

import os
import sys
from importlib.util import find_spec

from ingot import Error
from ingot.serve.flags import parse_flags
from ingot.serve.native import PROGRAM, environment


def main() -> None:
    flags = parse_flags(sys.argv[1:])
    if flags is None:
        os.execve(PROGRAM, sys.argv, environment())
    if find_spec("ray") is None:
        sys.exit("ingot-serve: --address needs Ray. Install it with: pip install 'ingot[serve]'")

    from ingot.serve.cluster import serve_on_cluster

    try:
        serve_on_cluster(flags)
    except KeyboardInterrupt:
        sys.exit(130)
    except (Error, OSError, RuntimeError, ValueError) as error:
        sys.exit(f"ingot-serve: {error}")
