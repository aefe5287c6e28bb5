#!/usr/bin/env bash
# Runs pytest on an emulated 64-bit ARM, from an x86-64 Debian 12. It needs no root, and installs
# nothing outside .venv-arm. Usage: on_arm.sh PYTHON [pytest's arguments]
set -euo pipefail
python=$1
shift
home=$PWD/.venv-arm
root=$home/root

# unpack ARCHITECTURE PACKAGE...: with their dependencies, through an apt state of its own.
unpack() {
    local state=$home/apt-$1
    local apt=(apt-get -qq -o "APT::Architecture=$1" -o "APT::Architectures=$1"
        -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state")
    shift
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    touch "$state/status"
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends "$@"
    for package in "$state"/archives/*.deb; do dpkg --extract "$package" "$root"; done
    rm -r "$state"
}

if [[ ! -e $home/ready ]]; then
    unpack amd64 qemu-user-static
    unpack arm64 python3.11 libstdc++6
    install=("$python" -m pip install --quiet --upgrade --python-version 3.11 --only-binary :all:
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64
        --target "$root/usr/lib/python3/dist-packages")
    # Later wheels of torch for ARM bring gigabytes of CUDA libraries. So would this one's
    # dependencies, which pip chooses for the host.
    "${install[@]}" --no-deps torch==2.9.1
    "${install[@]}" filelock fsspec jinja2 networkx sympy typing-extensions \
        cloudpickle gymnasium numba pytest PyYAML rich safetensors tensorboard
    # The emulator looks here before the host's files. LLVM and torch both learn the CPU from this.
    mkdir -p "$root/proc"
    for ((core = 0; core < $(nproc --all); core++)); do
        printf '%s\t: %s\n' processor "$core" \
            Features "fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp asimdrdm asimddp" \
            "CPU implementer" 0x41 "CPU architecture" 8 "CPU variant" 0x3 "CPU part" 0xd0c
        echo
    done >"$root/proc/cpuinfo"
    touch "$home/ready"
fi

RLTOOL_CACHE_DIR=$home/cache OMP_NUM_THREADS=1 PYTHONHOME=$root/usr \
    exec "$root/usr/bin/qemu-aarch64-static" -cpu neoverse-n1 -L "$root" \
    "$root/usr/bin/python3.11" -m pytest "$@"
