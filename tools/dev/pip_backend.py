"""What pip calls to install from a checkout or a git URL (PEP 517). `./dev wheel` does the work."""

import os
import subprocess
import sys
from pathlib import Path


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    # pip's PYTHONPATH hides every installed package, which would include those of the toolchain's own Python.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = ["bash", "dev", "wheel", wheel_directory, "--python", sys.executable]
    log = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
    return Path(log.splitlines()[-1]).name


class UnsupportedOperation(Exception):
    pass


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("Ingot has no source archive. Build a wheel, or install from its git URL")
