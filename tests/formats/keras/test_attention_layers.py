import numpy as np
import pytest

from keras_files import KerasModel, run_layer
from keras_recurrent import assert_all_close, padded, random_arrays, sigmoid

SCORES = {"return_attention_scores": True}


def _softmax(scores, mask=True, axis=-1):
    powers = np.exp(np.where(mask, scores - scores.max(), -50.0))
    return powers / powers.sum(axis, keepdims=True)


def _projections(rng, *shapes):
    """A kernel and a bias for each of (inputs, heads, width)."""
    return [array for shape in shapes for array in random_arrays(rng, shape, shape[1:])]


def _project(x, kernel, bias):
    return np.tensordot(x, kernel, 1) + bias


@pytest.mark.parametrize(
    ("kind", "config", "shapes", "score"),
    [
        ("Attention", {}, [], lambda q, k: (q * k).sum(-1)),
        ("Attention", {"use_scale": True}, [()], lambda q, k, scale: (q * k).sum(-1) * scale),
        (
            "Attention",
            {"use_scale": True, "score_mode": "concat"},
            [(), ()],
            lambda q, k, scale, weight: np.tanh(scale * (q + k)).sum(-1) * weight,
        ),
        ("AdditiveAttention", {"use_scale": True}, [(4,)], lambda q, k, scale: (scale * np.tanh(q + k)).sum(-1)),
    ],
)
def test_scores(rng, kind, config, shapes, score):
    query, value, key, *weights = random_arrays(rng, (2, 3, 4), (2, 5, 2), (2, 5, 4), *shapes)
    kwargs = {"use_causal_mask": True, **SCORES}
    results = run_layer(kind, query, value, key, weights=weights, kwargs=kwargs, outputs=2, **config)
    expected = _softmax(score(query[:, :, None], key[:, None], *weights), np.tri(3, 5, dtype=bool))
    assert_all_close(results, [expected @ value, expected])


@pytest.mark.parametrize(("version", "zeroes"), [("2.15.0", False), ("3.15.0", False), ("3.16.0", True)])
def test_attention_with_masked_queries_and_values(rng, version, zeroes):
    query, query_mask = padded(rng)
    value, value_mask = query[::-1], query_mask[::-1, None]
    model = KerasModel(version)
    masked = [model.add("Masking", model.input(name, (None, 5, 4)), mask_value=0.0) for name in "qv"]
    y = model.add("Attention", masked, kwargs=SCORES)
    weights = _softmax(query @ value.swapaxes(1, 2), value_mask) * (value_mask if zeroes else 1)
    results = model.load(y, y[1]).predict({"q": query, "v": value})
    assert_all_close(results, [weights @ value * query_mask[..., None], weights])


@pytest.mark.parametrize(
    ("version", "dropout", "zeroes"), [("2.15.0", 0.1, False), ("3.16.0", 0.0, False), ("3.16.0", 0.1, True)]
)
def test_multi_head_joins_every_mask(rng, version, dropout, zeroes):
    x, mask = padded(rng)
    stated = rng.random((3, 5, 5)) > 0.2
    weights = _projections(rng, (4, 2, 3), (4, 2, 3), (4, 2, 5)) + random_arrays(rng, (2, 5, 3, 2), (3, 2))
    model = KerasModel(version)
    masked = model.add("Masking", model.input("x", (None, None, 4)), mask_value=0.0)
    kwargs = {"value": masked, "attention_mask": model.input("m", (None, None, None), "bool"), "use_causal_mask": True}
    config = {"num_heads": 2, "key_dim": 3, "value_dim": 5, "output_shape": [3, 2], "dropout": dropout}
    y = model.add("MultiHeadAttention", masked, kwargs=kwargs, weights=weights, **config)
    query, key, value = (_project(x, *weights[start : start + 2]) for start in (0, 2, 4))
    allowed = (stated & mask[:, None] & mask[..., None] & np.tri(5, dtype=bool))[:, None]
    shares = _softmax(np.einsum("bqhd,bkhd->bhqk", query, key) / 3**0.5, allowed) * (allowed if zeroes else 1)
    expected = np.einsum("bhqk,bkhd,hdxy->bqxy", shares, value, weights[6]) + weights[7]
    assert_all_close(model.load(y).predict({"x": x, "m": stated}), [expected])


@pytest.mark.parametrize(
    ("axes", "keys", "scores"), [(None, "bklhd", "bhijkl"), ([1], "bkjhd", "bjhik"), (2, "bilhd", "bihjl")]
)
def test_attention_axes(rng, axes, keys, scores):
    x, kernel, bias = random_arrays(rng, (2, 3, 5, 4), (2, 3, 4), (4,))
    weights = _projections(rng, *[(4, 2, 3)] * 3)
    model = KerasModel()
    fed = model.input("x", (None, None, None, 4))
    config = {"num_heads": 2, "key_dim": 3, "attention_axes": axes}
    y = model.add("MultiHeadAttention", fed, fed, kwargs=SCORES, weights=[*weights, kernel, bias], **config)
    query, key, value = (_project(x, *weights[start : start + 2]) for start in (0, 2, 4))
    shares = _softmax(np.einsum(f"bijhd,{keys}->{scores}", query, key) / 3**0.5, axis=-1 if axes else (-2, -1))
    expected = np.einsum(f"{scores},{keys},hdo->bijo", shares, value, kernel) + bias
    assert_all_close(model.load(y, y[1]).predict({"x": x}), [expected, shares])


def test_grouped_queries_with_a_gate_and_a_window(rng):
    x, kernel, bias = random_arrays(rng, (2, 5, 4), (6, 3, 4), (4,))
    weights = _projections(rng, (4, 6, 3), (4, 2, 3), (4, 6, 3), (4, 2, 3))
    model = KerasModel()
    fed = model.input("x", (None, None, 4))
    config = {"head_dim": 3, "num_query_heads": 6, "num_key_value_heads": 2, "use_gate": True, "sliding_window": 2}
    y = model.add("GroupedQueryAttention", fed, fed, weights=[*weights, kernel, bias], **config)
    query, key, gate, value = (_project(x, *weights[start : start + 2]) for start in (0, 2, 4, 6))
    near = abs(np.arange(5)[:, None] - np.arange(5)) < 2
    shares = _softmax(np.einsum("bqhd,bkhd->bhqk", query, key.repeat(3, 2)) / 3**0.5, near)
    attended = np.einsum("bhqk,bkhd->bqhd", shares, value.repeat(3, 2)) * sigmoid(gate)
    assert_all_close(model.load(y).predict({"x": x}), [np.tensordot(attended, kernel, 2) + bias])
