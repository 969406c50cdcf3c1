#!/bin/sh
# Usage: install-cpu-torch.sh PYTHON [PIP OPTION]...
# On Linux, PyPI's torch brings gigabytes of GPU libraries that propensity never uses. This installs the CPU build of
# the pinned version first: from pip's own index if that has it, and else from TORCH_INDEX, unless that is empty.
set -eu
[ "$(uname -s)" = Linux ] || exit 0
python=$1
shift
index=${TORCH_INDEX-https://download.pytorch.org/whl/cpu}
version=$(sed -n '/== "darwin"/d; s/^torch==\([0-9.]*\).*/\1/p' "$(dirname "$0")/../constraints.txt")

# Without its dependencies, so that nothing but torch comes from the other index.
install() { "$python" -m pip install --no-deps "torch==$version+cpu" "$@"; }

install "$@" 2>/dev/null && exit 0
[ -n "$index" ] && install "$@" --index-url "$index" --retries 1 --timeout 15 && exit 0
echo "torch's CPU build could not be had, so its larger GPU build will be installed. It works as well." >&2
