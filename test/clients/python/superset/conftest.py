import os
import secrets
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import requests

BIN = Path(sys.executable).parent


class Superset:
    """The REST API, as the administrator."""

    def __init__(self, url, password):
        self.url = url
        self.password = password
        self.session = requests.Session()
        login = self.post("security/login", username="admin", password=password, provider="db")
        self.session.headers["Authorization"] = f"Bearer {login['access_token']}"
        self.session.headers["X-CSRFToken"] = self.get("security/csrf_token/")["result"]

    def get(self, path, /, **params):
        return self._send("GET", path, params=params)

    def post(self, path, /, **body):
        return self._send("POST", path, json=body)

    def _send(self, method, path, **content):
        response = self.session.request(method, f"{self.url}/api/v1/{path}", timeout=120, **content)
        if not response.ok:
            raise requests.HTTPError(f"{response.status_code} {response.text}")
        return response.json()


@pytest.fixture(scope="session")
def superset(tmp_path_factory):
    password = secrets.token_hex()
    env = {
        **os.environ,
        "SUPERSET_HOME": str(tmp_path_factory.mktemp("superset")),
        "SUPERSET_SECRET_KEY": secrets.token_hex(),
        "SUPERSET_CONFIG_PATH": str(Path(__file__).with_name("superset_config.py")),
    }
    admin = f"--username admin --firstname Admin --lastname User --email admin@example.com --password {password}"
    for command in "db upgrade", f"fab create-admin {admin}", "init":
        subprocess.run([BIN / "superset", *command.split()], env=env, check=True)

    # Requests wait in the socket's queue until the server has loaded.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        options = f"--bind fd://{listener.fileno()} --threads 4 --timeout 120 --no-control-socket"
        command = [BIN / "gunicorn", *options.split(), "superset.app:create_app()"]
        server = subprocess.Popen(command, env=env, pass_fds=[listener.fileno()])
    with server:
        try:
            yield Superset(url, password)
        finally:
            server.terminate()
