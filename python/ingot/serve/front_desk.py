"""The routes that belong to no model: health, the server's metadata, and metrics."""

import asyncio
import http.client
from collections.abc import Iterator
from contextlib import closing

import ray
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

import ingot
from ingot.serve.protocol import Refusal
from ingot.serve.ray_internals import cluster_headers, keep_replica_on_loopback
from ingot.serve.replica import error_response

APPLICATION = "ingot"


def application_of(model: str) -> str:
    return f"{APPLICATION}-{model}"


def route_of(model: str) -> str:
    return f"/v2/models/{model}"


def replicas_by_model() -> dict[str, int]:
    """How many are running, for every model that any ingot-serve has put on this cluster."""
    return {
        name.removeprefix(application_of("")): sum(
            each.replica_states.get("RUNNING", 0) for each in status.deployments.values()
        )
        for name, status in serve.status().applications.items()
        if name.startswith(application_of(""))
    }


class ClusterMetrics(Collector):
    """Ray Serve's metrics from every node, which otherwise has to be scraped at a port of its own."""

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Metric] = {}
        for node in ray.nodes():
            if node["Alive"]:
                for family in text_string_to_metric_families(
                    self._scrape(node["NodeManagerAddress"], node["MetricsExportPort"])
                ):
                    if family.name.startswith("ray_serve_"):
                        samples, family.samples = family.samples, []
                        labelled = [each._replace(labels={**each.labels, "node": node["NodeID"]}) for each in samples]
                        families.setdefault(family.name, family).samples += labelled
        yield from families.values()

    @staticmethod
    def _scrape(host: str, port: int) -> str:
        try:
            with closing(http.client.HTTPConnection(host, port, timeout=3)) as connection:
                connection.request("GET", "/metrics", headers=cluster_headers())
                response = connection.getresponse()
                return response.read().decode() if response.status == 200 else ""
        except OSError:
            return ""  # One node's failure should not hide the others.


class FrontDesk:
    def __init__(self) -> None:
        keep_replica_on_loopback()
        self._stopping: set[str] = set()

    async def mark_stopping(self, models: list[str]) -> None:
        """Serving a model again replaces the front desk, and so clears this."""
        self._stopping.update(models)

    async def _replicas_in_service(self) -> dict[str, int]:
        replicas = await asyncio.to_thread(replicas_by_model)
        return {name: 0 if name in self._stopping else count for name, count in replicas.items()}

    async def __call__(self, request: Request) -> Response:
        match request.scope["path"].strip("/").split("/"):
            case ["v2"]:
                return JSONResponse(
                    {"name": "ingot", "version": ingot.__version__, "extensions": ["binary_tensor_data"]}
                )
            case ["v2", "health", "live"]:
                return Response()
            case ["v2", "health", "ready"]:
                replicas = await self._replicas_in_service()
                return Response(status_code=200 if replicas and all(replicas.values()) else 503)
            case ["v2", "repository", "index"]:
                replicas = await self._replicas_in_service()
                states = {name: "READY" if count else "UNAVAILABLE" for name, count in replicas.items()}
                return JSONResponse([{"name": name, "version": "1", "state": state} for name, state in states.items()])
            case ["v2", "repository", *_]:
                return error_response(Refusal("models are loaded and unloaded only by running ingot-serve"))
            case ["v2", "models", name, *_]:
                replicas = await self._replicas_in_service()
                if name in replicas:
                    state = "stopping" if name in self._stopping else "starting"
                    return error_response(Refusal(f"the model {name!r} is {state}. Try again", 503))
                return error_response(Refusal(f"there is no model {name!r}. The models are {sorted(replicas)}", 404))
            case ["metrics"]:
                return Response(
                    await asyncio.to_thread(generate_latest, ClusterMetrics()), media_type=CONTENT_TYPE_LATEST
                )
        return error_response(
            Refusal("there is no such route. See /v2/models/NAME, /v2/health/ready and /metrics", 404)
        )
