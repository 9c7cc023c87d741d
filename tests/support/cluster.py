"""A real Ray cluster of several nodes, all on loopback."""

from contextlib import ExitStack

from processes import CAN_HANG, Process, Server, free_port

SECRET = {"RAY_AUTH_TOKEN": "the-clusters-secret"}


class Cluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.port = folder, free_port()
        self.address = f"127.0.0.1:{self.port}"

    def start_head(self):
        return self._node("--head", "--host", "127.0.0.1", "--port", self.port, "--cpus", 0)

    def join(self, cpus=1, gpus=0):
        return self._node("--address", self.address, "--cpus", cpus, "--gpus", gpus)

    def serve(self, **settings):
        return self.enter_context(Server(self.folder / "service", ray_address=self.address, **SECRET, **settings))

    def _node(self, *arguments):
        node = self.enter_context(Process(self.folder / "node", "node", *arguments, **SECRET, **CAN_HANG))
        node.says("Ray node ready")
        return node
