"""Remake the descriptor sets that tailrace ships from its .proto files. Needs `pip install grpcio-tools`."""

import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "pkg" / "tailrace" / "formats" / "proto"

if __name__ == "__main__":
    for name, options in (("tensorflow", ["--include_imports"]), ("serving", [])):
        arguments = ["--proto_path=.", *options, f"--descriptor_set_out={name}.binpb", f"{name}.proto"]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *arguments], cwd=FOLDER, check=True)
