"""Keeps this process, and all that it starts, from every address but loopback. Run alone, it only tries a namespace."""

import atexit
import ctypes
import fcntl
import os
import runpy
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

HOOK = Path(__file__).parent / "loopback/sitecustomize.py"
CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def enter_namespace():
    """Unlike the hook, a network with only loopback also holds native code."""
    unshare, user, group = ctypes.CDLL(None, use_errno=True).unshare, os.geteuid(), os.getegid()
    if unshare(CLONE_NEWNET) != 0:
        if unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), "cannot make a network namespace")
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def unroutable_attempts():
    """How often the kernel has found no route to an IPv4 address, in this namespace."""
    names, counts = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(counts[names.index("OutNoRoutes")])


class Isolation:
    """Make it before any thread starts, and after any download. It cannot be undone."""

    def __init__(self):
        # A child tries first, since some systems let a namespace be entered but not set up.
        self.has_namespace = subprocess.run([sys.executable, __file__], capture_output=True).returncode == 0
        if self.has_namespace:
            enter_namespace()
        descriptor, name = tempfile.mkstemp(prefix="ingot-refusals-")
        os.close(descriptor)
        self._record = Path(name)
        atexit.register(self._record.unlink)
        os.environ["INGOT_TEST_REFUSALS"] = name
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HOOK.parent), os.environ.get("PYTHONPATH")]))
        runpy.run_path(str(HOOK))

    def attempts(self):
        """Everything so far that aimed beyond loopback."""
        unroutable = unroutable_attempts() if self.has_namespace else 0
        return self._record.read_text().splitlines() + ["a socket in native code"] * unroutable


if __name__ == "__main__":
    enter_namespace()
