# A testbed on Docker Swarm, with an invoker on every node. docs/deployment.md has the steps.
# Alone, it encrypts nothing: stack.tls.yaml adds TLS.
#
#   TESTBED_IMAGE=registry.example/testbed TESTBED_TOKEN_FILE=token docker stack deploy -c stack.yaml testbed

version: "3.8"

x-service: &service
  image: ${TESTBED_IMAGE:-testbed-services}
  init: true
  cap_drop: [ALL]
  secrets: [token]
  logging: {driver: json-file, options: {max-size: 8m}}

services:
  scheduler:
    <<: *service
    command:
      - scheduler
      - --bind=0.0.0.0
      - --gateway-port=${TESTBED_GATEWAY_PORT:-8650}
      - --policy=${TESTBED_POLICY:-adaptive}
      - --stem-cells=${TESTBED_STEM_CELLS:-0}
    environment:
      TESTBED_TOKEN_FILE: /run/secrets/token
    # `host` and `dnsrr` avoid the routing mesh and a virtual IP, which would each add a hop to a call.
    ports:
      - {target: 8640, published: "${TESTBED_PORT:-8640}", mode: host}
      # The scheduler tells clients the gateway's port, so it is the same inside and outside.
      - target: ${TESTBED_GATEWAY_PORT:-8650}
        published: ${TESTBED_GATEWAY_PORT:-8650}
        mode: host
    volumes: ["state:/state"]
    deploy:
      endpoint_mode: dnsrr
      placement:
        constraints: ["${TESTBED_SCHEDULER_ON:-node.role==manager}"]
      restart_policy: {delay: 100ms} # callers are refused until it is back

  invoker:
    <<: *service
    command: [invoker, "--memory=${TESTBED_INVOKER_MEMORY:-1Gi}"]
    hostname: "{{.Node.Hostname}}" # an invoker takes its host's name
    environment:
      TESTBED_URL: http://scheduler:8640
      TESTBED_TOKEN_FILE: /run/secrets/token
      TESTBED_BASE_IMAGE: ${TESTBED_BASE_IMAGE:-python:3.12-slim}
      PIP_INDEX_URL:
      PIP_TRUSTED_HOST:
    user: "0" # root owns the engine's socket
    volumes: ["${TESTBED_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock"]
    stop_grace_period: 30s # time to remove its functions' containers
    deploy:
      mode: global
      update_config: {parallelism: 0} # all at once, since they must match the scheduler
      endpoint_mode: dnsrr
      restart_policy: {delay: 1s} # an invoker exits when it finds no scheduler

secrets:
  token:
    file: ${TESTBED_TOKEN_FILE:-token}

volumes:
  state:
