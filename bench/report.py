"""Turn a race's JSON into the table and the chart of docs/performance.md. Needs `pip install matplotlib`.

python bench/report.py one_thread.json two_threads.json docs/performance.svg
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

PEERS = {"tensorflow": "TensorFlow", "onnxruntime": "ONNX Runtime", "litert": "LiteRT", "openvino": "OpenVINO"}


def ratio(case, measure="ms"):
    """Ours over the best peer's."""
    return case["tailrace"][measure] / min(case[peer][measure] for peer in PEERS if "ms" in case.get(peer, ()))


def print_table(one, two):
    print("| Case | tailrace |", " | ".join(PEERS.values()), "| Ratio | 2 threads | Start | Memory |")
    print("|---" + "|--:" * 9 + "|")
    for name, case in one.items():
        times = [f"{case[each]['ms']:.4g}" if "ms" in case.get(each, ()) else "" for each in ("tailrace", *PEERS)]
        ratios = [ratio(case), name in two and ratio(two[name]), ratio(case, "first_s"), ratio(case, "rss_mb")]
        print("|", " | ".join([name, *times, *(f"{each:.2f}" if each else "" for each in ratios)]), "|")


def draw(cases, path):
    ratios = sorted(((ratio(case), name) for name, case in cases.items()), reverse=True)
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tailrace", "font.size": 9})
    figure, axes = plt.subplots(figsize=(7, 1 + 0.2 * len(ratios)), layout="constrained")
    colours = ["#3b74b8" if value <= 1 else "#c4302b" for value, _ in ratios]
    bars = axes.barh([name for _, name in ratios], [value for value, _ in ratios], color=colours)
    axes.bar_label(bars, fmt="%.2f", padding=2)
    axes.axvline(1, color="#555", linewidth=0.8)
    axes.margins(x=0.08, y=0.01)
    axes.set_xlabel("tailrace's time over the fastest peer's, on one thread (lower is better)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    one, two = (json.loads(Path(path).read_text("utf-8")) for path in sys.argv[1:3])
    print_table(one, two)
    draw(one, sys.argv[3])
