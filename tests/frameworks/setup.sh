#!/usr/bin/env bash
# Install the latest release of each real framework, in environments of their own, for `pytest -m frameworks`.
# Usage: tests/frameworks/setup.sh [torch] [jax] [tensorflow] [paddle]      (default: all; about 12 GB)
set -euo pipefail
root=${OPTLAB_FRAMEWORKS:-$HOME/.cache/optlab-frameworks}

install() {
    local name=$1
    shift
    # Several of these have no build for a newer Python.
    [ -d "$root/$name" ] || uv venv --quiet --no-project --python 3.12 "$root/$name"
    uv pip install --quiet --no-config --python "$root/$name" "$@"
}

for name in ${@:-jax tensorflow paddle torch}; do
    rm -rf "${root:?}/$name"
    case $name in
    torch)
        install torch torch transformers diffusers accelerate timm deepspeed mmengine lightning megatron-core \
            safetensors setuptools
        ;;
    jax) install jax jax optax keras safetensors scipy ;;
    tensorflow)
        install tensorflow tensorflow tf-keras keras gin-config pyyaml 'typeguard<3' scipy 'numpy<2.6'
        # Only their optimizers are used, and their full requirements cannot be met together.
        install tensorflow --no-deps tf-models-official
        install tensorflow --no-deps --python-version 3.11 tensorflow-addons
        ;;
    paddle) install paddle paddlepaddle setuptools ;;
    *) echo "unknown environment: $name" >&2 && exit 2 ;;
    esac
done
