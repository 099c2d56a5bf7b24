# docker build --file deploy/Dockerfile --tag mucosa:0.2.0 .
FROM python:3.11-slim-bookworm

# `ray up` and KubeRay run these tools inside the container. torch.compile needs a compiler.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md /source/
COPY conf /source/conf
COPY libs /source/libs
COPY ray_jobs /source/ray_jobs
COPY serve /source/serve
# boto3 is for the autoscaler on AWS.
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source boto3 && rm -r /source

ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled://
RUN useradd --create-home --uid 1000 ray
USER ray
WORKDIR /home/ray
# Without this file, Ray probes cloud metadata addresses. `ray up` writes its own over it.
RUN echo '{}' > ray_bootstrap_config.yaml && mkdir .ray
