"""A real Ray cluster on this machine, which connects only to the loopback address."""

import os
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

# Ray reads these when it is imported. The second keeps its nodes on the loopback address.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")

import ray
from ray.cluster_utils import Cluster

# Each node has its own working directory, so this path simulates a node-local disk.
OWN_DISK = Path("/proc/self/cwd")


@contextmanager
def cluster(disks):
    """Connects to a node of one CPU for each of the directories `disks`."""
    nodes = Cluster()
    original_directory = os.getcwd()
    try:
        # Even with the dashboard and usage statistics off, Ray starts this process, which queries
        # the metadata addresses of cloud providers.
        with patch("ray._private.node.Node.start_api_server"):
            for disk in disks:
                os.chdir(disk)
                nodes.add_node(
                    num_cpus=1,
                    node_ip_address="127.0.0.1",
                    include_dashboard=False,
                    object_store_memory=100 << 20,
                )
        os.chdir(original_directory)
        ray.init(address=nodes.address, _node_ip_address="127.0.0.1")
        yield
    finally:
        ray.shutdown()
        nodes.shutdown()
