"""The Ray actor that holds one server's share of a node."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ingot.serve.cargo import Cargo
from ingot.serve.native import PortTaken, Server
from ingot.serve.private_ray import ray

MOST_SERVERS_ON_NODE = 256


@dataclass(frozen=True, order=True)
class Endpoint:
    host: str
    http_port: int
    grpc_port: int


class Keeper:
    """It lives exactly as long as its server, so that Ray frees the place of one that dies. No request comes here."""

    def start(self, cargo: Cargo, arguments: list[str], port: int, grpc_port: int | None) -> Endpoint:
        self._folder = Path(tempfile.mkdtemp(prefix="ingot-serve-"))
        self._is_stopping = False
        try:
            cargo.unpack(self._folder)
            self._server = _start_on_free_ports([*cargo.arguments(self._folder), *arguments], port, grpc_port)
        except BaseException:
            shutil.rmtree(self._folder)
            raise
        self._server.watch(self._follow_server)
        host = self._server.host
        if host in ("0.0.0.0", "[::]"):
            host = ray.util.get_node_ip_address()
            host = f"[{host}]" if ":" in host else host
        return Endpoint(host, self._server.http_port, self._server.grpc_port)

    def load(self) -> float:
        return self._server.load()

    def reload(self, cargo: Cargo) -> None:
        cargo.unpack(self._folder)
        self._server.reload()

    def stop(self) -> bool:
        self._is_stopping = True
        has_drained = self._server.stop()
        shutil.rmtree(self._folder)
        return has_drained

    def _follow_server(self) -> None:
        if not self._is_stopping:
            shutil.rmtree(self._folder)
            os._exit(1)


def _start_on_free_ports(arguments: list[str], port: int, grpc_port: int | None) -> Server:
    """The servers of one node take the ports in pairs, from those that were asked for."""
    for step in range(0, 2 * MOST_SERVERS_ON_NODE, 2):
        ports = [f"--port={port and port + step}", *([f"--grpc-port={grpc_port + step}"] if grpc_port else [])]
        try:
            return Server([*arguments, *ports])
        except PortTaken:
            continue
    raise PortTaken(f"no pair of ports from {port} on is free. Choose another --port")
