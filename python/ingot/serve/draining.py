"""Stopping without dropping a request. Ray Serve alone finishes only those that have already reached a replica."""

import asyncio
import time

from ray import serve

from ingot.serve.front_desk import APPLICATION, route_of
from ingot.serve.ray_internals import close_routes

POLL_S = 0.1


async def tell_front_desk(models: list[str]) -> None:
    """Where routers have no loop of their own, a handle works only inside the caller's."""
    await serve.get_app_handle(APPLICATION).mark_stopping.remote(models)


def drain(models: list[str], seconds: float) -> None:
    """Hands these models' routes to the front desk, which refuses requests, and waits for the accepted ones."""
    deadline = time.monotonic() + seconds
    routes = [route_of(name) for name in models]
    desk = serve.status().applications.get(APPLICATION)
    if desk is not None and desk.status == "RUNNING":
        asyncio.run(tell_front_desk(models))
    unanswered = close_routes(routes)
    print(f"Stopping. Requests left to answer: {unanswered}", flush=True)
    while unanswered:
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up on {unanswered} requests after {seconds:g} s. Raise --drain-seconds to wait")
        time.sleep(POLL_S)
        unanswered = close_routes(routes)
