"""Serves one model to a thread for each request.

python service.py ../digits/model 8501
curl -d '{"image": [[[0, 0, 5, 13, 9, 1, 0, 0], ...]]}' http://127.0.0.1:8501
"""

import json
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import tailrace

MOST_BYTES = 1 << 20


def make_server(source, port):
    # Requests bring the parallelism, so a call keeps to its own thread.
    model = tailrace.load(source, threads=1, limits=tailrace.Limits(max_bytes=256 << 20, max_seconds=5))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            try:
                size = int(self.headers.get("Content-Length", 0))
                if not 0 < size <= MOST_BYTES:
                    raise ValueError(f"the request must have 1 to {MOST_BYTES} bytes")
                results = model.predict(json.loads(self.rfile.read(size)))
                status, answer = HTTPStatus.OK, {key: array.tolist() for key, array in results.items()}
            except (tailrace.TailraceError, ValueError) as error:
                status, answer = HTTPStatus.BAD_REQUEST, {"error": str(error)}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer, default=lambda text: text.decode(errors="replace")).encode())

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    make_server(sys.argv[1], int(sys.argv[2])).serve_forever()
