"""Solves and installs a conda environment file with py-rattler: install_packages.py ENVIRONMENT_YML PREFIX PLATFORM."""

import asyncio
import sys
from pathlib import Path

import rattler
import yaml


async def install(specification: Path, prefix: Path, platform: rattler.Platform) -> None:
    environment = yaml.safe_load(specification.read_text())
    records = await rattler.solve(
        environment["channels"],
        environment["dependencies"],
        platforms=[platform, rattler.Platform("noarch")],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, platform=platform, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2]), rattler.Platform(sys.argv[3])))
