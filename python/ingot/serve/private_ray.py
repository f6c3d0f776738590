"""Starts or joins Ray, which then contacts nothing but its own cluster. Import this before Ray."""

import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

# Despite its name, this keeps a new node on loopback. And a process that joins a cluster does not look for an address
# of its own, which it would do by aiming a socket at a public one. Ray reads it when it is imported.
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
CAME_FIRST = "ray" not in sys.modules or LOOPBACK.items() <= os.environ.items()
with patch.dict(os.environ, LOOPBACK):
    import ray

__all__ = ["private_nodes", "ray", "start_ray"]


def start_ray(address: str | None = None, **options: Any) -> None:
    """As ray.init(). With no address, or "local", the cluster is new, on loopback, and has no dashboard."""
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if address not in (None, "local"):
        check_order()
        ray.init(address, **options)
        return
    runtime = options.pop("runtime_env", None) or {}
    variables = {"HOME": str(Path.home()), **runtime.get("env_vars", {})}  # Tasks get the user's own home back.
    with private_nodes() as settings:
        ray.init("local", runtime_env={**runtime, "env_vars": variables}, **settings, **options)


def check_order() -> None:
    if not CAME_FIRST:
        raise RuntimeError("import ingot.serve.private_ray before ray, or Ray will aim at a public address")


@contextmanager
def private_nodes() -> Iterator[dict[str, Any]]:
    """For starting nodes, which must be given the settings that it yields."""
    check_order()
    # Ray would otherwise make a token and leave it in the user's home.
    own_token = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray/auth_token")
    os.environ.setdefault(
        "RAY_AUTH_TOKEN", own_token.read_text().strip() if own_token.exists() else secrets.token_hex()
    )
    # Even with usage statistics off, a head asks the metadata addresses which cloud it is on, unless a cluster's
    # configuration in its home says so. It reads that after ray.init() has returned, so the folder lasts.
    home = Path(tempfile.mkdtemp(prefix="ingot-ray-"))
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    # And unless ray.init() started it, it reports that statistics are off, if it has anywhere to report to.
    no_statistics = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}
    with patch.dict(os.environ, LOOPBACK | no_statistics, HOME=str(home)):
        # On finding a TPU, which Ingot cannot use, Ray would ask the cloud's metadata server about it.
        yield {"resources": {"TPU": 0}, "include_dashboard": False}
