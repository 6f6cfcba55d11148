# One image for all services. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t stoker .
FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/stoker && /opt/stoker/bin/pip install --no-cache-dir "/source[openstack,otel]"

FROM python:3.12-slim
RUN useradd --uid 10001 --home-dir /var/lib/stoker --no-create-home stoker \
    && install -d -o stoker -g stoker /var/lib/stoker /run/stoker
COPY --from=build /opt/stoker /opt/stoker
ENV PATH=/opt/stoker/bin:$PATH \
    STOKER_HOST=0.0.0.0 \
    STOKER_MONITOR_HOST=0.0.0.0 \
    STOKER_MONITOR_PORT=9404
USER 10001:10001
WORKDIR /var/lib/stoker
EXPOSE 8004 9404
ENTRYPOINT ["stoker"]
CMD ["--help"]
