import numpy as np
import pytest
from numpy.testing import assert_array_equal

from graphs import run_op
from tailrace import InvalidArgumentError

# The second overlaps the first by 0.6, and the third by a third. The last has its corners swapped.
BOXES = np.float32([[0, 0, 1, 1], [0, 0.25, 1, 1.25], [0, 0.75, 1, 1.75], [3, 3, 2, 2]])
SCORES = np.float32([0.75, 0.875, 0.5, 0.25])


@pytest.mark.parametrize(
    ("most", "threshold", "expected"), [(9, 0.5, [1, 2, 3]), (9, 0.25, [1, 3]), (9, 0.75, [1, 0, 2, 3]), (1, 0.5, [1])]
)
def test_threshold_in_an_attr(most, threshold, expected):
    assert run_op("NonMaxSuppression", BOXES, SCORES, most, iou_threshold=threshold).tolist() == expected


@pytest.mark.parametrize(("most", "least", "expected"), [(9, 0.0, [1, 2, 3]), (9, 0.25, [1, 2]), (1, 0.0, [1])])
def test_given_overlaps_are_read_from_the_candidates_row(most, least, expected):
    overlaps = np.eye(4, dtype="f")
    overlaps[0, 1] = overlaps[1, 2] = overlaps[3, 0] = 0.75
    overlaps[3, 2] = 0.5
    assert run_op("NonMaxSuppressionWithOverlaps", overlaps, SCORES, most, 0.5, least).tolist() == expected


def test_an_overlap_of_nan_suppresses():
    """Two boxes of no area have one."""
    assert run_op("NonMaxSuppressionWithOverlaps", np.full((4, 4), np.nan, "f"), SCORES, 9, 0.5, 0.0).tolist() == [1]


@pytest.mark.parametrize("clips", [False, True])
@pytest.mark.parametrize(("pads", "size"), [(False, 5), (True, 4)])
@pytest.mark.parametrize("copies", [1, 2])
def test_combined_ranks_all_classes_and_pads(clips, pads, size, copies):
    boxes, scores = np.tile(BOXES[:, None], (2, 1, copies, 1)), np.zeros((2, 4, 2), "f")
    scores[0, :, 0], scores[0, 0, 1] = SCORES, 0.625
    attrs = {"pad_per_class": pads, "clip_boxes": clips}
    found, kept, labels, counts = run_op("CombinedNonMaxSuppression", boxes, scores, 2, 5, 0.5, 0.1, outputs=4, **attrs)
    expected = np.zeros((2, size, 6), "f")
    expected[0, :3] = [[*BOXES[1], 0.875, 0], [*BOXES[0], 0.625, 1], [*BOXES[2], 0.5, 0]]
    assert_array_equal(np.dstack([found, kept, labels]), expected.clip(0, 1) if clips else expected, strict=True)
    assert counts.tolist() == [3, 0]


@pytest.mark.parametrize(
    ("op", "operands"),
    [
        ("NonMaxSuppression", [BOXES, SCORES[:3], 2]),
        ("NonMaxSuppressionWithOverlaps", [BOXES[:3], SCORES, 2, 0.5, 0.0]),
        ("NonMaxSuppressionWithOverlaps", [BOXES, SCORES, -1, 0.5, 0.0]),
        ("CombinedNonMaxSuppression", [BOXES[None, :, None], SCORES[None, :, None], 2, 0, 0.5, 0.0]),
    ],
)
def test_refusals(op, operands):
    with pytest.raises(InvalidArgumentError):
        run_op(op, *operands)
