"""Draw some handwritten digits that the model was not trained on, each above the model's reading."""

from pathlib import Path

import numpy as np

import tailrace

HERE = Path(__file__).parent
INK = " .:-=+*#@"  # for the grey levels 0 to 16
PER_ROW = 5


def card(image, digit, probabilities):
    picture = ["".join(INK[int(level) // 2] * 2 for level in row) for row in image]
    return [*picture, f"reads {digit} ({probabilities[digit]:.0%})".center(16), ""]


def main():
    images, labels = np.load(HERE / "images.npy"), np.load(HERE / "labels.npy")
    with tailrace.load(HERE / "model") as model:
        results = model.predict(images)
    cards = list(map(card, images, results["digit"], results["probabilities"]))
    for start in range(0, len(cards), PER_ROW):
        for line in zip(*cards[start : start + PER_ROW]):
            print("".join(line).rstrip())
    print(f"{np.sum(results['digit'] == labels)} of {len(labels)} read correctly")


if __name__ == "__main__":
    main()
