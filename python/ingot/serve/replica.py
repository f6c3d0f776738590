"""One replica of one model: everything under /v2/models/NAME."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import ray
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from ingot import Error
from ingot.serve.batching import Batcher
from ingot.serve.protocol import HEADER_LENGTH, Arrays, Codec, Refusal
from ingot.serve.ray_internals import keep_replica_on_loopback
from ingot.serve.stored_engine import StoredEngine

ROUTE = re.compile(r"/v2/models/[^/]+(?:/versions/(?P<version>[^/]+))?(?P<action>/[^/]+)?/?")
# The engine's codes for faults that are not the request's. Another replica may well succeed.
STATUS = {"invalid_argument": 400, "unsupported": 400, "out_of_memory": 503}


@dataclass
class Settings:
    device: str | None
    threads: int
    max_batch: int
    batch_wait_ms: float
    max_request_mb: float


def error_response(refusal: Refusal) -> Response:
    return JSONResponse({"error": str(refusal).encode(errors="replace").decode()}, refusal.status)


class Replica:
    def __init__(self, name: str, stored: list["ray.ObjectRef[StoredEngine]"], settings: Settings) -> None:
        keep_replica_on_loopback()
        engine = ray.get(stored[0]).load(settings.device)
        self._codec = Codec(name, engine)
        self._batcher = Batcher(engine, settings.threads, settings.max_batch)
        self._most_bytes = int(settings.max_request_mb * 1e6)
        self._runner = ThreadPoolExecutor(1)  # Always the same thread, so there is one team of CPU threads.
        self._device_failure: Error | None = None
        self._infer = serve.batch(
            max_batch_size=settings.max_batch, batch_wait_timeout_s=settings.batch_wait_ms / 1000
        )(self._batched())

    async def __call__(self, request: Request) -> Response:
        try:
            return await self._respond(request)
        except Refusal as refusal:
            return error_response(refusal)

    def check_health(self) -> None:
        """Ray Serve replaces a replica for which this raises."""
        if self._device_failure is not None:
            raise self._device_failure

    def _batched(self) -> Any:
        async def infer(requests: list[Arrays]) -> list[Arrays | Error]:
            return await asyncio.get_running_loop().run_in_executor(self._runner, self._batcher.run, requests)

        return infer

    async def _respond(self, request: Request) -> Response:
        route = ROUTE.fullmatch(request.scope["path"])
        if route and route["version"] not in (None, "1"):
            raise Refusal("a model has only version 1", 404)
        match request.method, route and (route["action"] or "/"):
            case "POST", "/infer":
                return await self._run(request)
            case "GET", "/":
                return JSONResponse(self._codec.metadata())
            case "GET", "/config":
                return JSONResponse(self._codec.configuration())
            case "GET", "/ready":
                return Response()
        raise Refusal("a model answers GET to its own path, /ready and /config, and POST to /infer", 404)

    async def _run(self, request: Request) -> Response:
        if request.headers.get("content-encoding", "identity").lower() != "identity":
            raise Refusal("compressed requests are not supported. Send the tensors as plain bytes", 415)
        inference = self._codec.read(await self._read_body(request), request.headers.get(HEADER_LENGTH))
        result = await self._infer(inference.inputs)
        if isinstance(result, Error):
            if result.code == "device":
                self._device_failure = result
            raise Refusal(str(result), STATUS.get(result.code, 500))
        body, headers = self._codec.write(inference, result)
        return Response(body, headers=headers)

    async def _read_body(self, request: Request) -> bytes:
        chunks: list[bytes] = []
        size = 0
        too_large = Refusal(f"the request is over the limit of {self._most_bytes} bytes (--max-request-mb)", 413)
        if int(request.headers.get("content-length", 0)) > self._most_bytes:
            raise too_large
        async for chunk in request.stream():
            chunks.append(chunk)
            size += len(chunk)
            if size > self._most_bytes:
                raise too_large
        return b"".join(chunks)
