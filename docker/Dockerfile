# From the repository's root: docker build --file docker/Dockerfile [--build-arg DEVICE=cuda] .
ARG DEVICE=cpu

FROM python:3.11-slim AS base
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/opt/soil-pipeline/constraints.txt
COPY constraints.txt /opt/soil-pipeline/
# rasterio's wheel links to it.
RUN apt-get update && apt-get install --yes --no-install-recommends libexpat1 && rm -rf /var/lib/apt/lists/*

FROM base AS torch-cpu
# An index of torch's CPU build. Without one, pip takes its usual build, which is several GB larger.
ARG TORCH_CPU_INDEX=""
RUN pip install --no-deps ${TORCH_CPU_INDEX:+--index-url "$TORCH_CPU_INDEX"} torch

# PyPI's build brings the CUDA libraries, so the host needs only the driver. Triton compiles C as it runs.
FROM base AS torch-cuda
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
RUN pip install torch

FROM torch-${DEVICE}
COPY pyproject.toml README.md /opt/soil-pipeline/
COPY soil_pipeline /opt/soil-pipeline/soil_pipeline
RUN pip install '/opt/soil-pipeline[cluster,grib,postgres]'

# The owner of the home on the host.
ARG USER_ID=1000
RUN useradd --create-home --uid "${USER_ID}" soil \
    && install --directory --owner soil /project /artifacts /opt/dagster /opt/dagster/storage
COPY docker/dagster.yaml docker/workspace.yaml /opt/dagster/

USER soil
WORKDIR /project
CMD ["soil-pipeline", "--help"]
