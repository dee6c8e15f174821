"""A package registry on loopback, which counts what it is asked for."""

import contextlib
import threading
from http.server import ThreadingHTTPServer

from .net_lab import Handler
from .net_mirrors import npm_pages, pip_pages


@contextlib.contextmanager
def registry(*projects):
    """Makes it the npm registry and the pip index of these projects' users."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.origin = f"http://127.0.0.1:{server.server_port}"
        server.requests, server.login = [], None
        server.pages = npm_pages(server.origin) | pip_pages(server.origin)
        npmrc = f"registry={server.origin}/npm/\naudit=false\nupdate-notifier=false\n"
        pip = f"[global]\nindex-url = {server.origin}/simple\ndisable-pip-version-check = true\n"
        for project in projects:
            project.write({".npmrc": npmrc, ".config/pip/pip.conf": pip}, project.home)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
