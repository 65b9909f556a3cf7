"""A web server on loopback, whose pages a test gives."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(pages, tls=None):
    """Yields the server's URL, and the statuses that it gives.

    A page is its bytes, the URL that it redirects to, or a function from the headers to a status, headers and a body.
    """
    answered = []

    def answer(page, headers):
        if callable(page):
            return page(headers)
        if not isinstance(page, bytes):
            return (302, {"Location": page}, b"") if page else (404, {}, b"")
        tag = hashlib.sha256(page).hexdigest()
        return (304, {"ETag": tag}, b"") if headers["If-None-Match"] == tag else (200, {"ETag": tag}, page)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(pages.get(self.path), self.headers)
            answered.append(status)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def handle(self):
            # A client that tries TLS first is answered at once, as Go's servers answer it.
            if not tls and self.rfile.peek(1)[:1] == b"\x16":
                self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            else:
                super().handle()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}", answered
        finally:
            server.shutdown()
