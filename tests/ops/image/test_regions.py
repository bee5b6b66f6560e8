import numpy as np
import pytest
from support.graphs import run_op

import tailrace

IMAGE = np.arange(1, 17, dtype=np.float32).reshape(1, 4, 4, 1)


def test_only_the_sides_of_a_box_that_are_in_the_image_are_drawn():
    blank, boxes = np.zeros((1, 3, 3, 3), np.float32), np.float32([[[-1, 0, 0.5, 1], [1, 1, 0, 0]]])
    drawn = run_op("DrawBoundingBoxesV2", blank, boxes, np.float32([[7, 0, 0]]), T="float32")
    assert drawn[0, ..., 0].tolist() == [[7, 0, 7], [7, 7, 7], [0, 0, 0]]
    assert run_op("DrawBoundingBoxes", blank, boxes, T="float32")[0, 0, 0].tolist() == [1, 1, 0]


@pytest.mark.parametrize(("op", "expected"), [("ExtractGlimpse", [0, 0, 0, 1]), ("ExtractGlimpseV2", [1, 2, 5, 6])])
def test_a_glimpse_is_around_its_offset_or_starts_there(op, expected):
    seen = run_op(op, IMAGE, np.int32([2, 2]), np.float32([[0, 0]]), centered=False, normalized=False, noise="zero")
    assert seen.ravel().tolist() == expected


@pytest.mark.parametrize("noise", ["uniform", "gaussian"])
def test_noise_outside_the_image_is_within_its_range(noise):
    seen = run_op("ExtractGlimpseV2", IMAGE, np.int32([8, 8]), np.float32([[0, 0]]), noise=noise)
    np.testing.assert_array_equal(seen[:, 2:6, 2:6], IMAGE)
    assert seen.min() >= 1 and seen.max() <= 16 and seen[0, :2].std() > 0


@pytest.mark.parametrize(
    ("op", "more"),
    [
        ("SampleDistortedBoundingBox", []),
        ("SampleDistortedBoundingBoxV2", [np.float32(1)]),
        ("StatelessSampleDistortedBoundingBox", [np.float32(1), np.int32([1, 2])]),
    ],
)
def test_a_random_crop_covers_the_object(op, more):
    size, attrs = np.int32([100, 100, 3]), {"T": "int32", "seed": 1, "min_object_covered": 1.0, "outputs": 3}
    begin, lengths, box = run_op(op, size, np.float32([[[0.4, 0.4, 0.6, 0.6]]]), *more, area_range=[0.3, 0.5], **attrs)
    assert 3000 <= lengths[0] * lengths[1] <= 5000 and begin.max() <= 40 and (begin + lengths)[:2].min() >= 60
    np.testing.assert_allclose(box.ravel() * 100, [*begin[:2], *(begin + lengths)[:2]], rtol=1e-6)
    with pytest.raises(tailrace.InvalidArgumentError, match="no boxes"):
        run_op(op, size, np.zeros((1, 0, 4), np.float32), *more, **attrs)
