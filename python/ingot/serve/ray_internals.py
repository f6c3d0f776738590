"""What Ray has no public interface for. The tests of serving fail if any of it moves."""

import ipaddress
from contextlib import suppress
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


def delete_together(applications: list[str]) -> None:
    """Deleting one at a time would open the closed routes of the others."""
    _get_global_client().delete_apps(applications)


def close_routes(routes: list[str]) -> int:
    """Takes these routes from every proxy, until any application changes. Returns how many requests they still hold."""
    proxies = ray.get(_get_global_client()._controller.get_proxies.remote()).values()
    unanswered = 0
    for count in [proxy.__ray_call__.remote(_close_in_proxy, routes) for proxy in proxies]:
        with suppress(ray.exceptions.RayActorError):  # A proxy that has died holds none.
            unanswered += ray.get(count)
    return unanswered


def _close_in_proxy(proxy: Any, routes: list[str]) -> int:
    router = proxy.proxy_router
    router.sorted_routes = [route for route in router.sorted_routes if route not in routes]
    # Only the HTTP server sees a request from its first byte to its answer's last, and Ray keeps just its task.
    server = proxy._running_http_server_task.get_coro().cr_frame.f_locals["self"]
    return sum(
        connection.cycle.scope["root_path"].endswith(tuple(routes))  # The proxy sets it when it accepts a request.
        for connection in server.server_state.connections
        if getattr(connection, "cycle", None)
        and (not connection.cycle.response_complete or connection.transport.get_write_buffer_size())
    )
