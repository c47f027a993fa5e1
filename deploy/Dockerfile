# From the repository's root: docker build -f deploy/Dockerfile -t nnhal .

FROM python:3.11-slim AS build
COPY . /src
RUN python -m venv /opt/nnhal \
    && /opt/nnhal/bin/pip install --no-cache-dir "/src[metrics]" \
    && /opt/nnhal/bin/pip uninstall --yes pip setuptools

FROM python:3.11-slim
COPY --from=build /opt/nnhal /opt/nnhal
# Health has a plain port of its own, so that one check works with and without TLS.
ENV PATH=/opt/nnhal/bin:$PATH \
    HAL_LISTEN=0.0.0.0:50051 \
    HAL_HEALTH_LISTEN=0.0.0.0:50052
WORKDIR /data
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 50051
HEALTHCHECK --interval=10s --timeout=10s --start-period=30s CMD ["hal-client", "health"]
CMD ["hal-server"]
