# A testbed in containers. docs/deployment.md has the settings, and what the engine's socket grants.
#
#   export TESTBED_TOKEN=$(openssl rand -hex 32) TESTBED_URL=http://127.0.0.1:8640
#   docker compose up --detach --build --scale invoker=3

x-service: &service
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: json-file, options: {max-size: 8m}}

x-token: &token
  TESTBED_TOKEN: ${TESTBED_TOKEN:?make one with `openssl rand -hex 32`}
  TESTBED_PRIVATE_NETWORK: "true" # nothing leaves this machine, so there is no need for TLS

x-build-arguments: &build-arguments
  BASE: ${TESTBED_BASE_IMAGE:-python:3.12-slim}
  PIP_INDEX_URL:

x-health-timing: &health-timing
  interval: 5s
  timeout: 5s
  retries: 3
  start_period: 60s

services:
  scheduler:
    <<: *service
    image: testbed-services
    build:
      context: .
      args: *build-arguments
    pull_policy: build
    command:
      - scheduler
      - --bind=0.0.0.0
      - --gateway-port=${TESTBED_GATEWAY_PORT:-8650}
      - --policy=${TESTBED_POLICY:-adaptive}
      - --stem-cells=${TESTBED_STEM_CELLS:-0}
    environment: *token
    ports:
      - "127.0.0.1:${TESTBED_PORT:-8640}:8640"
      # The scheduler tells clients the gateway's port, so it is the same inside and outside.
      # It is not 8641, which a testbed from `testbed up` may have taken.
      - "127.0.0.1:${TESTBED_GATEWAY_PORT:-8650}:${TESTBED_GATEWAY_PORT:-8650}"
    volumes: ["state:/state"]
    restart: unless-stopped
    healthcheck: # in Python, since the image may have neither curl nor a shell
      <<: *health-timing
      test:
        - CMD
        - python3
        - -Ic
        - |
          from http.client import HTTPConnection
          connection = HTTPConnection("127.0.0.1", 8640)
          connection.request("GET", "/healthz")
          assert connection.getresponse().status == 200

  invoker:
    <<: *service
    image: testbed-services
    pull_policy: never # the scheduler's build makes the image
    depends_on:
      scheduler: {condition: service_healthy}
    command:
      - invoker
      - --memory=${TESTBED_INVOKER_MEMORY:-1Gi}
      - --heartbeat-file=/tmp/heartbeat
    environment:
      <<: *token
      TESTBED_URL: http://scheduler:8640
      TESTBED_BASE_IMAGE: ${TESTBED_BASE_IMAGE:-python:3.12-slim}
      PIP_INDEX_URL:
    user: "0" # root owns the engine's socket
    volumes: ["${TESTBED_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock"]
    deploy: {replicas: 2}
    restart: unless-stopped # an invoker exits when its scheduler has stopped, or stays away
    stop_grace_period: 30s # time to remove its functions' containers
    healthcheck:
      <<: *health-timing
      start_period: 15m # the first invoker pulls a base and builds an image before it joins
      test:
        - CMD
        - python3
        - -Ic
        - |
          import os, time
          assert time.time() - os.path.getmtime("/tmp/heartbeat") < 5

  locust:
    <<: *service
    profiles: [locust]
    image: testbed-locust
    build:
      context: .
      args:
        <<: *build-arguments
        WITH_LOCUST: "true"
    pull_policy: build
    depends_on:
      scheduler: {condition: service_healthy}
    entrypoint: [python3, -m, locust]
    command:
      - --locustfile=/locust/${TESTBED_LOCUSTFILE:-one_function.py}
      - --host=http://scheduler:8640
    environment:
      <<: *token
      TESTBED_URL: http://scheduler:8640
      TESTBED_GATEWAY_URL: http://scheduler:${TESTBED_GATEWAY_PORT:-8650}
    ports: ["127.0.0.1:${TESTBED_LOCUST_PORT:-8089}:8089"]
    volumes: ["${TESTBED_LOCUST_FOLDER:-./workloads/locustfiles}:/locust:ro"]
    healthcheck:
      <<: *health-timing
      test:
        - CMD
        - python3
        - -Ic
        - |
          from http.client import HTTPConnection
          connection = HTTPConnection("127.0.0.1", 8089)
          connection.request("GET", "/")
          assert connection.getresponse().status == 200

  prometheus:
    <<: *service
    profiles: [prometheus]
    image: ${TESTBED_PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    entrypoint: [/bin/sh, -ec]
    command: # Prometheus reads its token and its configuration only from files
      - |
        printf %s "$$TESTBED_TOKEN" > /tmp/token
        printf %s "$$CONFIGURATION" > /tmp/prometheus.yml
        exec prometheus --config.file=/tmp/prometheus.yml --storage.tsdb.path=/prometheus
    environment:
      <<: *token
      CONFIGURATION: |
        scrape_configs:
          - job_name: testbed
            scrape_interval: 2s
            authorization: {credentials_file: /tmp/token}
            static_configs: [{targets: ["scheduler:8640"]}]
    tmpfs: ["/tmp:mode=1777"]
    ports: ["127.0.0.1:${TESTBED_PROMETHEUS_PORT:-9090}:9090"]
    healthcheck:
      <<: *health-timing
      test: [CMD, promtool, query, instant, "http://127.0.0.1:9090", up]

volumes:
  state:
