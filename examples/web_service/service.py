"""A Starlette application with TensorFlow Serving's REST API under /ml. FastAPI mounts it in the same way.

uvicorn service:app
curl -d '{"instances": ["A superb cast"]}' http://127.0.0.1:8000/ml/v1/models/sentiment:predict
"""

from pathlib import Path

from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Route

import tailrace.serving

EXAMPLES = Path(__file__).parents[1]


async def health(request):
    return PlainTextResponse("ok")


models = {"sentiment": EXAMPLES / "sentiment" / "model", "digits": EXAMPLES / "digits" / "model"}
# Requests bring the parallelism, so a call keeps to its own thread.
served = tailrace.serving.app(models, batching=True, timeout=5, max_request_bytes=1 << 20, threads=1)
app = Starlette(routes=[Route("/health", health), Mount("/ml", served)])
