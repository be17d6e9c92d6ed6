import socket
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from websockets.sync.server import serve

from segue.net.server import Server
from segue.speed.link import serving

ROOT = Path(__file__).parents[2]


@contextmanager
def hosted(policy, port=0, **options):
    """A real server, on threads of this process."""
    server = Server(port=port, **options)
    server.prepare(policy)
    thread = threading.Thread(target=server.serve, daemon=True)
    thread.start()
    try:
        yield server
    finally:
        server.stop()
        thread.join(60)


def spawned(policy, *options, port=0):
    return serving("serve", f"tests.net.policies:{policy}", "--port", str(port), *options, cwd=ROOT)


@contextmanager
def scripted(handler):
    """A `websockets` server that does what the test says."""
    with serve(handler, "127.0.0.1", 0, compression=None, max_size=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


@contextmanager
def unserved_port():
    """A port of our own on which nothing listens. A server may come and go on it.

    While it is held, the system gives it to no other test.
    """
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def get(server, path, **headers):
    request = urllib.request.Request(server.url.replace("ws", "http", 1) + path, headers=headers)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(request, timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
