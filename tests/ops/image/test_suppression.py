import numpy as np
import pytest
from numpy.testing import assert_array_equal

from graphs import run_op
from tailrace import TailraceError


def random_boxes(rng, *shape):
    corners = rng.random((*shape, 2), np.float32)
    return np.concatenate([corners, corners + rng.random((*shape, 2), np.float32)], -1)


@pytest.mark.parametrize(("per_class", "total", "least"), [(50, 20, 0.1), (2, 30, 0.0), (300, 400, 0.6), (5, 5, 2.0)])
@pytest.mark.parametrize("shapes", [1, 6])
def test_all_classes_together_are_each_class_alone(rng, per_class, total, least, shapes):
    boxes, scores = random_boxes(rng, 2, 700, shapes), rng.random((2, 700, 6), np.float32).round(2)
    got = run_op("CombinedNonMaxSuppression", boxes, scores, per_class, total, 0.3, least, outputs=4)
    for own_boxes, own_scores, *results, count in zip(boxes, scores, *got):
        found = [
            [*own_boxes[box, label % shapes].clip(0, 1), own_scores[box, label], label]
            for label in range(6)
            for box in run_op(
                "NonMaxSuppressionV3", own_boxes[:, label % shapes], own_scores[:, label], per_class, 0.3, least
            )
        ]
        found = sorted(found, key=lambda row: -row[4])[:total]
        assert count == len(found)
        assert_array_equal(np.column_stack(results), found + [[0] * 6] * (total - count))


@pytest.mark.parametrize(("boxes", "classes", "size"), [(0, 3, 6), (4, 0, 0), (4, 9, 10)])
def test_padding_for_each_class(rng, boxes, classes, size):
    inputs = random_boxes(rng, 1, boxes, 1), np.ones((1, boxes, classes), np.float32), 2, 10, 0.5, 0.0
    assert run_op("CombinedNonMaxSuppression", *inputs, pad_per_class=True).shape == (1, size, 4)


@pytest.mark.parametrize(
    ("shape", "most", "overlap", "message"),
    [((1, 4, 2), 1, 0.5, "1 or classes"), ((1, 4, 1), 0, 0.5, "positive"), ((1, 4, 1), 1, 2.0, "iou_threshold")],
)
def test_bad_inputs(rng, shape, most, overlap, message):
    with pytest.raises(TailraceError, match=message):
        run_op("CombinedNonMaxSuppression", random_boxes(rng, *shape), np.ones((1, 4, 3), "f"), most, 5, overlap, 0.0)


def test_given_overlaps():
    overlaps = np.eye(5, k=1, dtype=np.float32)
    scores = np.float32([1, 2, 3, 4, 0])
    assert run_op("NonMaxSuppressionWithOverlaps", overlaps, scores, 5, 0.5, 0.0).tolist() == [3, 1]
    assert run_op("NonMaxSuppressionWithOverlaps", overlaps.T, scores, 3, 0.5, 0.0).tolist() == [3, 2, 1]
    with pytest.raises(TailraceError, match="square"):
        run_op("NonMaxSuppressionWithOverlaps", overlaps[1:], scores, 5, 0.5, 0.0)
