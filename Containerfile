FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
# Without the [train] extra, so without torch.
RUN python -m venv /opt/radsect \
    && /opt/radsect/bin/pip install --no-cache-dir --constraint constraints.txt ".[aws]"

FROM python:3.11-slim
COPY --from=build /opt/radsect /opt/radsect
ENV PATH=/opt/radsect/bin:$PATH
# onnxruntime would otherwise report its use to its makers.
ENV ORT_DISABLE_TELEMETRY=1
# A number, so that Kubernetes can check runAsNonRoot.
USER 10001:10001
ENTRYPOINT ["radsect"]
CMD ["--help"]
