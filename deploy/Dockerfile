# From the repository's root:  docker build -f deploy/Dockerfile -t groundscore .
FROM python:3.11-slim

ENV DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false NUMBA_CACHE_DIR=/tmp/numba

WORKDIR /opt/groundscore
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
COPY deploy/prefect.yaml prefect.yaml
RUN pip install --no-cache-dir --constraint constraints.txt ".[s3,dask]" && useradd --create-home --uid 1000 groundscore

USER groundscore
WORKDIR /project
CMD ["groundscore", "serve"]
