"""Starts or joins Ray, which then contacts nothing but its own cluster. Ray has no public settings for most of this."""

import os
import secrets
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader


def start_ray(address: str | None = None, **options: Any) -> None:
    """As ray.init(). With no address, or "local", the cluster is new, on loopback, and has no dashboard."""
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if address not in (None, "local"):
        # Joining needs no address of its own, which Ray would learn by aiming a socket at a public one.
        with patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
            ray.init(address, **options)
        return
    keep_new_nodes_private()
    # On finding a TPU, which Ingot cannot use, Ray would ask the cloud's metadata server about it.
    ray.init("local", resources={"TPU": 0}, include_dashboard=False, **options)


def keep_new_nodes_private() -> None:
    """Holds for every node that this process starts from now on."""
    # Despite its name, this keeps Ray's addresses on loopback. This process has read it already.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    ray_constants.ENABLE_RAY_CLUSTER = False
    # Without a dashboard, a head's API server has one job: usage statistics. Even when they are off, it asks the
    # metadata addresses which cloud it is on. patch() raises if the method has moved.
    patch.object(Node, "start_api_server").start()
    # Ray would otherwise make a token and leave it in the user's home.
    tokens = AuthenticationTokenLoader.instance()
    if not tokens.has_token(ignore_auth_mode=True):
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex()
        tokens.reset_cache()
