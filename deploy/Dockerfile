# One image for the client, the scheduler and the workers. From the top of the checkout:
#
#   docker build -f deploy/Dockerfile -t ddecon .
#   docker run --rm --user "$(id -u):$(id -g)" -v "$PWD:/data" ddecon ddecon demo
FROM python:3.12-slim

RUN --mount=type=bind,target=/src pip install --no-cache-dir "/src[s3,anndata]" \
    && useradd --uid 1000 --user-group ddecon \
    && install -d -o ddecon -g ddecon /data \
    && install -d -m 1777 /keys

# Any user may run the image, so caches go where any user can write.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
USER 1000:1000
WORKDIR /data
CMD ["ddecon", "--help"]
