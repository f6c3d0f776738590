"""On PYTHONPATH, makes every Python process refuse and record each look-up or connection that is not for loopback."""

import ipaddress
import os
import sys

TAKE_AN_ADDRESS = {"socket.connect": 1, "socket.sendto": 1, "socket.sendmsg": 1, "socket.getnameinfo": 0}
TAKE_A_HOST = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"}


def is_here(host):
    host = os.fsdecode(host or "localhost")
    try:
        address = ipaddress.ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def refuse_other_hosts(event, arguments):
    if event in TAKE_A_HOST:
        host = arguments[0]
    elif event in TAKE_AN_ADDRESS and isinstance(address := arguments[TAKE_AN_ADDRESS[event]], tuple):
        host = address[0]
    else:
        return
    if not is_here(host):
        with open(os.environ["INGOT_TEST_REFUSALS"], "a") as record:  # noqa: PTH123, since pathlib is slow to import
            print(event, host, "in", *sys.argv[:1], file=record)
        raise PermissionError(f"the tests may not reach {host}")


sys.addaudithook(refuse_other_hosts)
