"""Loads `tailrace serve` with clients that each send one row, and the same web server with TensorFlow behind it.

python bench/serving.py MODEL PYTHON_WITH_TENSORFLOW

MODEL is a SavedModel whose inputs are columns of shape [?, 1].
The other Python also needs uvicorn, httptools and uvloop.
All of it stays on the loopback address, and stops by itself. Linux only.
"""

import asyncio
import json
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import uvloop

import tailrace

CLIENTS, ROUNDS, SECONDS, FOR_MEMORY = 32, 3, 5, 200_000
PEER = """
import asyncio, json, sys
import tensorflow as tf, uvicorn
model = tf.saved_model.load(sys.argv[1])
call = model.signatures["serving_default"]
specs = call.structured_input_signature[1]

def predict(body):
    rows = json.loads(body)["instances"]
    (result,) = call(**{k: tf.constant([row[k] for row in rows], spec.dtype) for k, spec in specs.items()}).values()
    return json.dumps({"predictions": result.numpy().tolist()}).encode()

async def app(scope, receive, send):
    body = (await receive())["body"]
    answer = await asyncio.to_thread(predict, body) if sys.argv[3] == "threads" else predict(body)
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % len(answer))]})
    await send({"type": "http.response.body", "body": answer})

uvicorn.run(app, port=int(sys.argv[2]), lifespan="off", access_log=False, proxy_headers=False)
"""


@contextmanager
def running(make_command):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with subprocess.Popen(make_command(str(port)), stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield port, process.pid
        finally:
            process.terminate()


async def client(port, message, latencies, goes_on):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    answer = None
    while goes_on():
        start = time.perf_counter()
        writer.write(message)
        head = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        assert head.startswith(b"HTTP/1.1 200"), answer
        latencies.append(time.perf_counter() - start)
    writer.close()
    return answer


def load(port, body, seconds=600, count=10**9):
    """Requests a second, the median and the 99th percentile in milliseconds, and a prediction."""
    message = b"POST /v1/models/default:predict HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
    latencies, start = [], time.perf_counter()

    def goes_on():
        return time.perf_counter() < start + seconds and len(latencies) < count

    async def clients():
        return await asyncio.gather(*(client(port, message, latencies, goes_on) for _ in range(CLIENTS)))

    answer = json.loads(uvloop.run(clients())[0])["predictions"][0][0]
    return len(latencies) / (time.perf_counter() - start), *np.percentile(latencies, [50, 99]) * 1e3, answer


def resident_mb(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def main(source, peer_python):
    row = {name: ["word" if spec.dtype.hasobject else 0.25] for name, spec in tailrace.load(source).inputs.items()}
    body = json.dumps({"instances": [row]}).encode()
    ours = [sys.executable, "-m", "tailrace", "serve", source, "--port=0", "--rest_api_port"]
    commands = {
        "tailrace": lambda port: [*ours, port],
        "tailrace, batching": lambda port: [*ours, port, "--enable_batching"],
        "TensorFlow, in threads": lambda port: [peer_python, "-c", PEER, source, port, "threads"],
        "TensorFlow, in the event loop": lambda port: [peer_python, "-c", PEER, source, port, "loop"],
    }
    for name, command in commands.items():
        with running(command) as (port, pid):
            load(port, body, 2)
            rate, middle, tail, answer = np.median([load(port, body, SECONDS) for _ in range(ROUNDS)], axis=0)
            print(f"{name}: {rate:,.0f} a second, median {middle:.1f} ms, 99th {tail:.1f} ms, answer {answer:.5f}")
            if name == "tailrace" and "--memory" in sys.argv:
                before = resident_mb(pid)
                load(port, body, count=FOR_MEMORY)
                print(f"  {before:.1f} MB before {FOR_MEMORY:,} more requests, and {resident_mb(pid):.1f} MB after")


if __name__ == "__main__":
    main(*sys.argv[1:3])
