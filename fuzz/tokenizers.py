"""Trials of the readers of TensorFlow Text's flatbuffers: a conformance case's model, damaged, on varied text."""

import numpy as np
from nodes import LIMITS, read_cases

import tailrace
from tailrace.formats import read_model
from tailrace.formats.definitions import GraphDef, ModelDef, NodeDef, Ref, SignatureDef, read_tensor

INPUTS = {
    "FastWordpieceTokenizeWithOffsets": "text model",
    "TFText>FastWordpieceDetokenize": "ids splits model",
    "FastBertNormalize": "text model",
    "TFText>FastSentencepieceTokenize": "model text zero zero flag flag flag",
    "TFText>FastSentencepieceDetokenize": "model ids splits",
}
PARTS = [*"the un a b ing s ## , É 中 ¼ \0".encode().split(), b" ", b" ", b"\xff", b"\xe4\xb8"]
WORDS = [0, 1, 4, 255, 256, 2**30, 2**31 - 1, 2**31, 2**32 - 4, 2**32 - 1]


def read_seeds(folder):
    """The flatbuffers, each with the Fast ops of its graph."""
    cases, found = read_cases(folder, "ops/text")
    seeds = {}
    for case, path in found:
        if path.name.startswith("Fast"):
            graph = read_model(cases.locate(case["model"], path)).graph
            nodes = [node for part in (graph, *graph.functions.values()) for node in part.nodes.values()]
            ops = sorted({node.op for node in nodes} & INPUTS.keys())
            for node in nodes:
                if node.op == "Const" and node.attrs["dtype"] == "uint8":
                    seeds[read_tensor(node.attrs["value"]).tobytes()] = ops
    return list(seeds.items())


def damage(random, content):
    """Tables are at the start, and a trie needs many changes before a text meets one."""
    words = np.frombuffer(content, np.uint32, len(content) // 4).copy()
    generator = np.random.default_rng(random.getrandbits(32))
    start = random.choice([0, 32, random.randrange(len(words))]) % len(words)
    end = min(len(words), start + random.choice([32, 1024, len(words)]))
    places = generator.integers(start, end, random.choice([1, 1, 4, 1 + (end - start) // 20]))
    flipped = words[places] ^ (1 << generator.integers(0, 32, len(places)))
    words[places] = random.choice([flipped, generator.choice(WORDS, len(places)), generator.choice(words, len(places))])
    return words.view(np.uint8)[: random.randrange(len(content)) if random.random() < 0.05 else None]


def trial(random, seeds, show=lambda *_: None):
    content, ops = random.choice(seeds)
    op = random.choice(ops)
    values = {
        "model": damage(random, content),
        "text": np.array([b"".join(random.choices(PARTS, k=random.randrange(12))) for _ in range(30)], object),
        "ids": np.array(random.choices(range(-(random.random() < 0.1), 20), k=8), np.int32),
        "splits": np.array([0, 3, 3, 8]),
        "zero": np.array(0, np.int32),
        "flag": np.array(random.random() < 0.5),
    }
    show(op, values)
    dtypes = {name: "string" if name == "text" else value.dtype.name for name, value in values.items()}
    nodes = {name: NodeDef(name, "Placeholder", (), (), {"dtype": dtypes[name], "shape": None}) for name in values}
    inputs = tuple(Ref(name, 0, None) for name in INPUTS[op].split())
    nodes["op"] = NodeDef("op", op, inputs, (), {"get_offsets": random.random() < 0.5})
    model = ModelDef("trial", GraphDef(nodes, {}, {}), {"serving_default": SignatureDef({}, {})}, {}, {})
    show(tailrace.Model(model, limits=LIMITS).execute(values, ["op:0"]))
