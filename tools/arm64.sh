#!/bin/sh -e
# Runs this checkout on ARM64's Python, NumPy, SciPy and zig, under QEMU, on an x86-64 Debian:
#
#     tools/arm64.sh FOLDER -m ppl demo
#     tools/arm64.sh FOLDER tools/other_system.py
#
# It needs Linux 6.7, micromamba, qemu-user and libc6-arm64-cross, and installs the rest in FOLDER.
root=$(realpath "$(dirname "$0")/..") folder=$(realpath -m "$1")
shift
[ -d "$folder/python" ] || CONDA_OVERRIDE_GLIBC=2.28 micromamba create -y -p "$folder/python" \
    --platform linux-aarch64 -c conda-forge python=3.12
[ -d "$folder/packages" ] || sed -n '/^install_requires/,/^$/s/^ \+\([^;]*\).*/\1/p' "$root/setup.cfg" |
    python3 -m pip install -r /dev/stdin --target "$folder/packages" --python-version 3.12 \
        --only-binary :all: --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64

export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu QEMU_CPU=neoverse-n1
export PYTHONPATH="$root:$folder/packages" PPL_CACHE_DIR="$folder/cache"
# In a namespace of its own, QEMU runs every ARM64 program, so that Python can start others. zig
# learns the C library from /usr/bin/env, and an empty PATH hides the host's compilers.
exec unshare --map-root-user --mount sh -ec '
    mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
    printf %s ":arm64:M:18:\xb7\x00::/usr/bin/qemu-aarch64:" > /proc/sys/fs/binfmt_misc/register
    mount --bind "$0" /usr/bin/env
    PATH=/nonexistent exec "$0" "$@"' "$folder/python/bin/python3.12" "$@"
