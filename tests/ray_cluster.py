"""A two-node Ray cluster in namespaces of its own.

Ray probes outside addresses, so it gets a network with nothing but loopback. All its processes end with the
PID namespace. A mount namespace hides folders from the nodes, as if they were other machines.
"""

import os
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

ADDRESS = "127.0.0.2:6379"
_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_enable_worker_prestart": "0",
    "RAY_raylet_start_wait_time_s": "180",
    "RAY_worker_register_timeout_seconds": "180",
    "RAY_agent_register_timeout_ms": "180000",
    "PATH": os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"]),
}
_NODE = "--num-cpus 1 --num-gpus 0 --object-store-memory 200000000 --disable-usage-stats"


class Cluster:
    def __init__(self, holder, as_user):
        self._namespaces = Path(f"/proc/{holder}/ns")
        user = ["--user", "--preserve-credentials"] if as_user else []
        self._enter = ["nsenter", f"--target={holder}", *user, "--net", "--mount"]
        self._enter.append(f"--pid={self._namespaces}/pid_for_children")

    def start(self, *arguments):
        """Run whowhen beside the head node, in a process group of its own."""
        command = [*self._enter, sys.executable, "-m", "whowhen", *map(str, arguments)]
        environment = os.environ | _ENVIRONMENT
        return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True, process_group=0)

    def busy_workers(self):
        """The ids of this cluster's processes that are diarizing."""
        found, ours = [], (self._namespaces / "net").readlink()
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                inside = (process / "ns/net").readlink() == ours
                if inside and (process / "cmdline").read_bytes().startswith(b"ray::Worker.diarize"):
                    found.append(int(process.name))
        return found


@contextmanager
def two_nodes(hidden):
    """The nodes have no models, may download none, and cannot see into the folder `hidden`."""
    as_user = sys.platform == "linux" and os.geteuid() != 0
    unshare = ["unshare", *["--map-root-user"] * as_user, "--net", "--pid", "--mount-proc", "--kill-child"]
    environment = os.environ | _ENVIRONMENT
    if not all(shutil.which(tool, path=environment["PATH"]) for tool in ("unshare", "nsenter", "ip")):
        pytest.skip("Ray runs only in a network namespace, which needs Linux, util-linux and iproute2")
    trial = [*unshare, "sh", "-c", 'ip link set lo up && mount -t tmpfs none "$0"', hidden]
    if (tried := subprocess.run(trial, env=environment, capture_output=True, text=True)).returncode:
        pytest.skip(f"Ray runs only in a network namespace, and none can be made: {tried.stderr.strip()}")
    # Short, since Ray puts sockets in it.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        ray = f"{shlex.quote(sys.executable)} -m ray.scripts.scripts start {_NODE}"
        nodes = f"""
            mount -t tmpfs none "$0"
            export WHOWHEN_MODELS= WHOWHEN_OFFLINE=1
            WHOWHEN_CACHE={folder}/first {ray} --node-ip-address 127.0.0.2 --temp-dir {folder} \\
                --head --port 6379 --include-dashboard false --no-monitor --include-log-monitor false
            WHOWHEN_CACHE={folder}/second {ray} --node-ip-address 127.0.0.3 --address {ADDRESS} \\
                --include-log-monitor false --min-worker-port 20000 --max-worker-port 20999
        """
        script = 'ip link set lo up; unshare --mount sh -ec "$1" "$0" >&2; echo ready; read stop'
        command = [*unshare, "sh", "-ec", script, hidden, nodes]
        # It ends when its input does, so even if the tests are killed.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=environment, cwd=folder, **pipes) as holder:
            assert holder.stdout.readline() == b"ready\n"
            yield Cluster(holder.pid, as_user)
