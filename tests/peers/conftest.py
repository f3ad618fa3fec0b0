from tests.peers.torch_backend import watch  # noqa: F401
