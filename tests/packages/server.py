"""What the HTTP clients talk to: an echo, a redirect, and the least of two model APIs."""

import contextlib
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def _answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        path = self.path.partition("?")[0]
        if path == "/echo":
            seen = {"method": self.command, "path": self.path, "key": self.headers["x-key"], "body": body}
            self._send(200, json.dumps(seen), cookies=["a=1", "b=2"])
        elif path == "/moved":
            self._send(302, "", location="/echo?moved")
        elif path == "/v1/messages":
            self._send(200, json.dumps({"content": [{"type": "text", "text": body}]}))
        elif path == "/v1/chat/completions":
            self._complete(json.loads(body))
        else:
            self._send(404, "{}")

    do_GET = do_POST = do_PUT = _answer

    def _complete(self, request):
        said = request["messages"][-1]["content"]
        if not request.get("stream"):
            self._send(200, json.dumps({"choices": [{"message": {"role": "assistant", "content": said}}]}))
            return
        events = [json.dumps({"choices": [{"delta": {"content": word}}]}) for word in said.split()]
        self._send(200, "".join(f"data: {each}\n\n" for each in [*events, "[DONE]"]), "text/event-stream")

    def _send(self, status, text, kind="application/json", location=None, cookies=()):
        body = text.encode()
        self.send_response(status)
        if "gzip" in self.headers.get("accept-encoding", ""):
            body = gzip.compress(body)
            self.send_header("content-encoding", "gzip")
        if location:
            self.send_header("location", location)
        for cookie in cookies:
            self.send_header("set-cookie", cookie)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    """Yields the origin."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
