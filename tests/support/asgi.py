"""Calls an ASGI application in this process, as a server would."""

import asyncio
import json


async def request(app, path, body=None, headers=(), leaves=None):
    """The status and the answer. With a body it is a POST. The client leaves when the event `leaves` is set."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    scope = {"type": "http", "method": "GET" if body is None else "POST", "path": path, "headers": list(headers)}
    parts, sent = [data[: len(data) // 2], data[len(data) // 2 :]], []

    async def receive():
        if parts:
            return {"type": "http.request", "body": parts.pop(0), "more_body": bool(parts)}
        await (leaves or asyncio.Event()).wait()
        return {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    await app(scope, receive, send)
    is_json = (b"content-type", b"application/json") in sent[0]["headers"]
    return sent[0]["status"], json.loads(sent[1]["body"]) if is_json else sent[1]["body"].decode()


def ask(app, path, body=None, **options):
    return asyncio.run(request(app, path, body, **options))
