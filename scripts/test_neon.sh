#!/usr/bin/env bash
# Cross-compile for 64-bit Arm, and run the kernels' tests under emulation.
# For Debian, with the packages gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user. Run `make build` first.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/neon
root=$work/root
python=${VENV:-.venv}/bin/python

if [ ! -d "$work/site" ]; then
    mkdir -p "$work/lists/partial" "$work/archives/partial" "$root"
    touch "$work/status"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o APT::Sandbox::User="$(id -un)"
        -o Dir::State::lists="$work/lists" -o Dir::State::status="$work/status" -o Dir::Cache="$work" -o Debug::NoLocking=1)
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends python3 libpython3-dev libstdc++6
    for package in "$work"/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
    version=$(readlink "$root/usr/bin/python3" | sed 's/python//')
    "$python" -m pip install --quiet --disable-pip-version-check --target "$work/site" --only-binary :all: \
        --python-version "$version" --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        numpy protobuf google-re2 google-crc32c ml-dtypes scipy pytest setuptools Cython
fi

# QEMU's default processor has extensions that are slow to emulate, and on which NumPy's matmul warns for no reason.
arm_python() { qemu-aarch64 -cpu neoverse-n1 -L "$root" "$root/usr/bin/python3" "$@"; }
headers=$(echo "$root"/usr/include/python3.*)
PYTHONPATH=$work/site CC=aarch64-linux-gnu-gcc CFLAGS="-I$headers -idirafter $root/usr/include" \
    arm_python setup.py --quiet build --build-base "$work" --build-lib "$work/lib"

export PYTHONPATH=$work/lib:$work/site
arm_python -c 'from tailrace._core.runtime.cpu import available_instruction_sets as sets; assert "neon" in sets()'
run_tests() { arm_python -m pytest -q -p no:cacheprovider -k 'not generic' "$@"; }
run_tests tests/ops/nn &
run_tests tests/ops/{array,math} tests/ops/image/test_resize.py tests/graph/test_fusion.py
wait $!
