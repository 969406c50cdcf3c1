# The image for `propensity deploy`. For Spark: docker build --build-arg EXTRAS=[spark] .
FROM python:3.14-slim-bookworm
ARG EXTRAS=""

# LightGBM needs OpenMP, and Spark needs Java.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 ${EXTRAS:+openjdk-17-jre-headless} \
    && rm -rf /var/lib/apt/lists/*

COPY . /source
# Where torch's CPU build comes from, if pip's own index lacks it. Empty: nowhere else.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN sh /source/scripts/install-cpu-torch.sh python --no-cache-dir \
    && pip install --no-cache-dir --constraint /source/constraints.txt "/source${EXTRAS}" \
    && pip install --no-cache-dir --no-deps --group /source/pyproject.toml:lightautoml \
    && rm -rf /source

RUN useradd --create-home --uid 1000 propensity
USER 1000
# Compiled loops are kept on the workspace volume, so that only the first pod compiles them.
ENV NUMBA_CACHE_DIR=/workspace/.cache/numba
WORKDIR /workspace
ENTRYPOINT ["propensity"]
