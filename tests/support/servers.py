"""Runs `tailrace serve` on free ports of the loopback address."""

import json
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from types import SimpleNamespace


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


@contextmanager
def serving(*words, python=sys.executable):
    grpc_port, rest_port = free_ports()
    command = [
        python,
        "-m",
        "tailrace",
        "serve",
        f"--port={grpc_port}",
        f"--rest_api_port={rest_port}",
        *map(str, words),
    ]

    def ask(path, body=None):
        with closing(HTTPConnection("127.0.0.1", rest_port, timeout=60)) as connection:
            connection.request("GET" if body is None else "POST", path, body and json.dumps(body))
            response = connection.getresponse()
            return response.status, json.load(response)

    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            log = ""
            while "REST is at" not in log:
                line = process.stderr.readline()
                assert line, log
                log += line
            yield SimpleNamespace(process=process, ask=ask, target=f"127.0.0.1:{grpc_port}", port=rest_port, log=log)
        finally:
            process.kill()
