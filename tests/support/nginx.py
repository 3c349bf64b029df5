"""The site from docs/site.md in a real nginx on loopback."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

from tests.support.logs import write
from tests.support.needs import need
from tests.support.processes import stop
from tests.web.service.site import blocks, free_port

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextmanager
def running_nginx(folder, upstream, users=()):
    """Only addresses and file names differ from the docs. Each of `users` is their own password."""
    need(NGINX and shutil.which("openssl"), "nginx and openssl")
    port, (site,) = free_port(), blocks("nginx")
    changes = {
        "listen 443": f"listen 127.0.0.1:{port}",
        "http://127.0.0.1:8501": upstream,
        "/etc/ssl/certs/hpc.example.org.pem": "cert.pem",
        "/etc/ssl/private/hpc.example.org.key": "key.pem",
    }
    if users:
        write(folder / "users", *(f"{user}:{{PLAIN}}{user}" for user in users))
        signed_in = "X-Remote-User $remote_user; auth_basic hpc; auth_basic_user_file users;"
        changes['X-Remote-User "";'] = signed_in
    for theirs, ours in changes.items():
        assert theirs in site
        site = site.replace(theirs, ours)
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    certify += " -subj /CN=localhost -keyout key.pem -out cert.pem"
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
    config = write(
        folder / "nginx.conf",
        "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}",
        "http { access_log off;",
        *(f"{kind}_temp_path {kind};" for kind in TEMPORARY),
        site,
        "}",
    )
    process = subprocess.Popen([NGINX, "-e", "stderr", "-p", folder, "-c", config])
    try:
        _wait_for(port)
        yield f"https://127.0.0.1:{port}"
    finally:
        stop(process)


def _wait_for(port):
    for _ in range(100):
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise AssertionError("nginx did not start")
