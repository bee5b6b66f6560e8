"""Turn the races' JSON into the tables and the chart of docs/performance.md. Needs `pip install matplotlib`.

python bench/report.py one.json two.json breadth.json int8.json docs/performance.svg
"""

import json
import sys
from pathlib import Path
from statistics import geometric_mean

import matplotlib.pyplot as plt

PEERS = {"tensorflow": "TensorFlow", "onnxruntime": "ONNX Runtime", "litert": "LiteRT", "openvino": "OpenVINO"}


def ratio(case, measure="ms"):
    """Ours over the best peer's."""
    return case["tailrace"][measure] / min(case[peer][measure] for peer in PEERS if "ms" in case.get(peer, ()))


def print_summary(one, two, breadth, int8):
    def family(prefix):
        return [case for name, case in one.items() if name.startswith(prefix) and name not in two]

    convolutional = [one[name] for name in two]
    rows = [
        ("convolutional models", "Time of a call", convolutional, "ms"),
        (None, "The same, on 2 threads", list(two.values()), "ms"),
        (None, "Process start to first result", convolutional, "first_s"),
        (None, "Peak memory", convolutional, "rss_mb"),
        ("other published models", "Time of a call", family("zoo/"), "ms"),
        ("serving workloads", "Time of a call", family("bench/"), "ms"),
        ("cases of large models", "Time of a call", family("large/"), "ms"),
        (None, "Peak memory", family("large/"), "rss_mb"),
        ("of those in int8", "Time of a call, against ONNX Runtime's int8", list(int8.values()), "ms"),
        ("workloads of all kinds", "Time of a call, against TensorFlow alone", list(breadth.values()), "ms"),
    ]
    print("| Cases | Measure | Geometric mean | Worst |\n|---|---|--:|--:|")
    for title, label, cases, measure in rows:
        ratios = [ratio(case, measure) for case in cases]
        title = f"{len(cases)} {title}" if title else ""
        print(f"| {title} | {label} | {geometric_mean(ratios):.2f} | {max(ratios):.2f} |")


def print_int8(int8):
    print("| Case | tailrace | Error | ONNX Runtime | Error | Ratio |\n|---" + "|--:" * 5 + "|")
    for name, case in int8.items():
        cells = [f"{case[each]['ms']:.4g} | {case[each]['error']:.3f}" for each in ("tailrace", "onnxruntime")]
        print("|", " | ".join([name, *cells, f"{ratio(case):.2f}"]), "|")


def print_breadth(breadth):
    ranked = sorted(breadth, key=lambda name: ratio(breadth[name]))
    print(", ".join(f"{name.partition('/')[2]} {ratio(breadth[name]):.2f}" for name in ranked))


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
    one, two, breadth, int8 = (json.loads(Path(path).read_text("utf-8")) for path in sys.argv[1:5])
    print_summary(one, two, breadth, int8)
    print()
    print_table(one, two)
    print()
    print_int8(int8)
    print()
    print_breadth(breadth)
    draw(one, sys.argv[5])
