#!/usr/bin/env bash
# Build the sdist, install it with the given Python, and run a model outside the checkout.
# A second argument is installed in its place, such as git+file://$PWD.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH
cd "$work"

"${1:-python3}" -m venv venv
pip="venv/bin/python -m pip --quiet --disable-pip-version-check"
if [ $# -lt 2 ]; then
    $pip install build
    venv/bin/python -m build --sdist --outdir . "$root" >/dev/null
fi
$pip install "${2:-$(echo ./*.tar.gz)}"
cp -r "$root/examples/digits" .
venv/bin/python digits/demo.py | grep '10 of 10'
venv/bin/tailrace inspect digits/model | grep 'tfjs-graph-model'
venv/bin/tailrace graph digits/model -o graph.html
test -f "$(venv/bin/python -c 'import tailrace; print(tailrace.get_include())')/tailrace/_core/table.pxd"
venv/bin/python -c 'import pathlib, tailrace
files = [path for path in pathlib.Path(tailrace.__file__).parent.rglob("*") if path.is_file()]
print(sum(path.stat().st_size for path in files) / 1e6, "MB installed, with bytecode")'
