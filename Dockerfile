# docker build -t icrl .                        for the CPU
# docker build -t icrl:cuda --target cuda .     for NVIDIA GPUs; torch's wheels bring CUDA, and the host its driver
# Without a Docker engine, `make image` builds either with buildah, on a base of its own.
ARG BASE=debian:bookworm-slim
FROM $BASE AS base
# Debian drops a package's old versions with each fix, so these cannot be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/icrl \
    && useradd --no-create-home --uid 1000 icrl \
    && install -d -m 1777 /work /work/runs /home/any
# Any user id can run it, also one that has no account: Warp, torch and W&B need a home and a name.
ENV HOME=/home/any USER=icrl
# Pictures and videos are drawn without a screen or OpenGL.
ENV PATH=/opt/icrl/bin:$PATH MPLBACKEND=Agg MPLCONFIGDIR=/tmp/matplotlib PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
WORKDIR /work
VOLUME /work/runs
CMD ["sh", "-c", "exec icrl train --task blocked-half-cheetah --steps 1500000 --out runs/demo-$(date +%Y%m%d-%H%M%S)"]

FROM base AS wheel
COPY . /source
RUN pip wheel --no-deps --wheel-dir /wheels /source

FROM base AS cuda
COPY docker/cuda.txt /opt/icrl/locked.txt
RUN pip install --no-deps -r /opt/icrl/locked.txt
COPY --from=wheel /wheels /wheels
RUN pip install --no-deps /wheels/icrl-*.whl && pip check
COPY scripts/papers scripts/papers
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000

FROM base AS cpu
ARG TORCH_WHEELS=https://download.pytorch.org/whl/cpu/torch/
COPY docker/cpu.txt /opt/icrl/locked.txt
RUN pip install --no-deps --find-links "$TORCH_WHEELS" -r /opt/icrl/locked.txt
COPY --from=wheel /wheels /wheels
RUN pip install --no-deps /wheels/icrl-*.whl && pip check
COPY scripts/papers scripts/papers
USER 1000
