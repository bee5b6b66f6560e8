"""Remake the descriptor set that tailrace ships from tensorflow.proto. Needs `pip install grpcio-tools`."""

import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "pkg" / "tailrace" / "formats" / "proto"

if __name__ == "__main__":
    options = ["--proto_path=.", "--include_imports", "--descriptor_set_out=tensorflow.binpb"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options, "tensorflow.proto"], cwd=FOLDER, check=True)
