#!/usr/bin/env bash
# Builds a target of the Dockerfile with no Docker engine and no image registry. Run it as root: docker/buildah.sh cpu|cuda
set -euo pipefail
cd "$(dirname "$0")/.."

target=${1:-cpu}
case $target in
    cpu) image=icrl ;;
    cuda) image=icrl:cuda ;;
    *) echo "There is no image '$target'. Give cpu or cuda." >&2 && exit 2 ;;
esac
for program in buildah mmdebstrap; do
    command -v $program >/dev/null || { echo "$program is missing. Run: apt-get install buildah mmdebstrap" >&2 && exit 2; }
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# This stands in for debian:bookworm-slim, and is kept for the next build.
base=localhost/icrl-base
if ! buildah inspect --type image $base >/dev/null 2>&1; then
    mkdir "$scratch/base"
    mmdebstrap --variant=minbase bookworm "$scratch/base/root.tar" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
    printf 'FROM scratch\nADD root.tar /\nENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\n' \
        >"$scratch/base/Dockerfile"
    buildah build --isolation chroot --tag $base "$scratch/base"
fi

# The caller's index and certificates are mounted for the build, so that the image keeps neither.
options=(--volume "$scratch/pip.conf:/etc/pip.conf:ro")
echo "[global]" >"$scratch/pip.conf"
if [ -n "${PIP_INDEX_URL:-}" ]; then
    echo "index-url = $PIP_INDEX_URL" >>"$scratch/pip.conf"
fi
if [ -n "${PIP_CERT:-}" ]; then
    echo "cert = /run/pip.crt" >>"$scratch/pip.conf"
    options+=(--volume "$(realpath "$PIP_CERT"):/run/pip.crt:ro")
fi
if [ -d "${TORCH_WHEELS:-}" ]; then
    options+=(--volume "$(realpath "$TORCH_WHEELS"):/run/torch:ro" --build-arg TORCH_WHEELS=/run/torch)
elif [ -n "${TORCH_WHEELS:-}" ]; then
    options+=(--build-arg "TORCH_WHEELS=$TORCH_WHEELS")
fi

buildah build --isolation chroot --build-arg BASE=$base --target "$target" --tag "$image" "${options[@]}" .
