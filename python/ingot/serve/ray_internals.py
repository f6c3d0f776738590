"""What Ray has no public interface for. The tests of serving fail if any of it moves."""

import ipaddress
from typing import Any

import ray
from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled
from ray.serve._private import replica
from ray.serve.context import _get_global_client


def cluster_headers() -> dict[str, str]:
    """What a request to one of this cluster's own ports must carry."""
    return dict(get_auth_headers_if_auth_enabled({}))


def proxy_address() -> str:
    """A cluster that already runs Ray Serve keeps its own host and port, whatever is asked for."""
    options = _get_global_client().http_config
    return f"{options.host}:{options.port}"


def keep_replica_on_loopback() -> None:
    """Each replica opens a port for Ray on every interface, even on a node whose other ports are on loopback."""
    host, add_port = ray.util.get_node_ip_address(), replica.add_port_to_grpc_server

    def add_loopback_port(server: Any, address: str) -> Any:
        return add_port(server, address.replace("[::]", host))

    if ipaddress.ip_address(host).is_loopback:
        replica.add_port_to_grpc_server = add_loopback_port
