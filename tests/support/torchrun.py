"""Running a script as two ranks under torchrun, with gloo on the loopback interface."""

import socket
import sys
from pathlib import Path

ENV = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


def torchrun(*words):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    options = ("--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port)
    return [sys.executable, "-m", "torch.distributed.run", *options, *words]


def take_losses():
    """Reads and removes the file that each rank has left."""
    paths = [Path(f"losses-{rank}") for rank in (0, 1)]
    losses = [path.read_text() for path in paths]
    for path in paths:
        path.unlink()
    return losses
