# Targets: cpu (the default; no torch), cuda (both back ends) and train.

FROM python:3.11-slim-bookworm AS base
ENV PATH=/opt/foreact/bin:$PATH PYTHONUNBUFFERED=1

FROM base AS build
RUN python -m venv /opt/foreact
WORKDIR /source
COPY . .

FROM build AS build-cpu
RUN --mount=type=cache,target=/root/.cache pip install --constraint constraints.txt '.[mqtt]'

# The CUDA libraries come as wheels, so the host needs only its driver.
FROM build AS build-cuda
RUN --mount=type=cache,target=/root/.cache pip install --constraint constraints.txt '.[cuda,mqtt]' torch

FROM build AS build-train
RUN --mount=type=cache,target=/root/.cache pip install --constraint constraints.txt '.[train,video]'

FROM base AS unprivileged
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --create-home foreact \
    && install --directory --owner foreact --group foreact /models /recordings /home/foreact/.cache
USER 10001
WORKDIR /home/foreact
ENTRYPOINT ["foreact"]

FROM unprivileged AS train
COPY --from=build-train /opt/foreact /opt/foreact
CMD ["--help"]

FROM unprivileged AS serving
ENV FOREACT_HOST=0.0.0.0 FOREACT_PORT=8000
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "-c", \
    "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['FOREACT_PORT'])); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["serve"]

FROM serving AS cuda
ENV FOREACT_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=build-cuda /opt/foreact /opt/foreact

FROM serving AS cpu
ENV FOREACT_DEVICE=cpu
COPY --from=build-cpu /opt/foreact /opt/foreact
