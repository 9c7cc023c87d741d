FROM python:3.11-slim-bookworm

# For an image without CUDA, point this at an index with torch's CPU builds.
ARG PIP_EXTRA_INDEX_URL
# Triton needs a C compiler to fuse the update on GPUs.
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[bert]" \
    && useradd --create-home --uid 1000 stepsweep \
    && install --directory --owner stepsweep --mode 700 /data

USER 1000
WORKDIR /home/stepsweep
ENV STEPSWEEP_HOME=/data HF_HOME=/data/models
EXPOSE 8000
CMD ["stepsweep", "serve", "--host", "0.0.0.0"]
