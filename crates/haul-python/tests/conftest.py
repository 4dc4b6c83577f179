"""A loopback server, and a way to run a program of its own against it."""

import contextlib
import io
import os
import socket
import subprocess
import sys
import textwrap
import threading
import time
import urllib.parse
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

LARGE = 4 << 20
PATIENCE_SECONDS = 60


class Handler(BaseHTTPRequestHandler):
    """The file at a path is that path, unless its first part says otherwise."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        path = urllib.parse.urlsplit(self.path).path
        self.server.requests.append(path)
        kind = path.split("/")[1]
        body = path.encode()
        if kind == "held":
            self.server.released.wait()
        elif kind == "slow":
            time.sleep(1)
        elif kind == "large":
            body = body.ljust(LARGE)
        elif kind == "header":
            body = self.headers["X-Token"].encode()
        elif kind == "picture":
            encoded = io.BytesIO()
            Image.new("RGB", (80, 40), "red").save(encoded, "PNG")
            body = encoded.getvalue()
        self.send_response({"gone": 404, "broken": 500}.get(kind, 200))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
        self.server.served.append(path)

    def log_message(self, *_):
        pass


class Origin(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests = []
        self.served = []
        self.released = threading.Event()

    def url(self, path):
        return f"http://127.0.0.1:{self.server_port}/{path}"

    def handle_error(self, *_):
        """Clients that leave are expected."""

    def wait_for(self, path):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while path not in self.requests:
            assert time.monotonic() < deadline, f"no request for {path}"
            time.sleep(0.01)

    def settled(self):
        """The number of requests, once no more come."""
        count = None
        while count != len(self.requests):
            count = len(self.requests)
            time.sleep(0.5)
        return count


@pytest.fixture(autouse=True)
def _apart_from_the_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("TERM", raising=False)


@pytest.fixture
def origin():
    with Origin() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
def url(origin):
    return origin.url


@pytest.fixture
def files(tmp_path):
    """The files of a folder, without haul's records."""
    return lambda folder="out": {f.name: f.read_bytes() for f in (tmp_path / folder).iterdir() if f.is_file()}


@pytest.fixture
def start(origin, tmp_path):
    """Starts a program that has `haul` and `url`."""
    started = []

    def start(text, **streams):
        opening = f"import haul\ndef url(path): return {origin.url('')!r} + str(path)\n"
        (tmp_path / "program.py").write_text(opening + textwrap.dedent(text))
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        started.append(subprocess.Popen([sys.executable, "program.py"], text=True, **streams))
        return started[-1]

    yield start
    for program in started:
        program.kill()
        program.wait()


@pytest.fixture
def run(start):
    """Runs such a program, which must succeed and print no error, and returns its output."""

    def run(text):
        program = start(text)
        output, errors = program.communicate(timeout=PATIENCE_SECONDS)
        assert (program.returncode, errors) == (0, "")
        return output

    return run


@pytest.fixture
def bucket(monkeypatch):
    """Starts moto with an empty bucket, `s3://bucket`, and returns the bucket's HTTP URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    endpoint = f"http://127.0.0.1:{port}"
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "REGION": "us-east-1"}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    command = ["moto_server", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as moto:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while time.monotonic() < deadline:
                with contextlib.suppress(OSError):
                    urllib.request.urlopen(urllib.request.Request(f"{endpoint}/bucket", method="PUT")).close()
                    break
                time.sleep(0.1)
            yield f"{endpoint}/bucket"
        finally:
            moto.kill()
