#!/usr/bin/env bash
# Install pcctool into .venv, with the system libraries that Open3D needs. --test also runs the tests.
set -euo pipefail
cd "$(dirname "$0")"

packages=(libusb-1.0-0 libgl1 libegl1 libx11-6 libudev1 libidn2-0 libgomp1)
project=.
case "${1:-}" in
  "") ;;
  --test) packages+=(g++ pcl-tools); project=".[dev]" ;;
  *) echo "usage: ./install.sh [--test]" >&2; exit 2 ;;
esac
python=python$(cat .python-version)  # the newest for which Open3D is built
command -v "$python" >/dev/null || { echo "pcctool needs $python; install it, and run this again" >&2; exit 1; }
"$python" -c 'import ensurepip' 2>/dev/null || packages+=("$python-venv")

if command -v apt-get >/dev/null && ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
  as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" ||
    echo "Could not install ${packages[*]}; what does not need them will still work." >&2
fi

"$python" -m venv .venv
[ "${1:-}" != --test ] || .venv/bin/pip install --quiet torch==2.13.0  # the oldest that is supported
.venv/bin/pip install --quiet --editable "$project"

if [ "${1:-}" = --test ]; then
  .venv/bin/pytest -n 2
fi
