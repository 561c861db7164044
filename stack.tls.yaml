# Adds TLS to stack.yaml. docs/deployment.md has the steps.
#
#   export TESTBED_ADVERTISE=10.0.0.5
#   testbed credentials credentials --advertise $TESTBED_ADVERTISE
#   docker stack deploy -c stack.yaml -c stack.tls.yaml testbed
#
# Invokers reach the scheduler at the address in the join token, as any other client does. So
# nothing crosses the overlay network, and the nodes need no IPsec.

version: "3.8"

services:
  scheduler:
    command:
      - scheduler
      - --bind=0.0.0.0
      - --gateway-port=${TESTBED_GATEWAY_PORT:-8650}
      - --link-port=${TESTBED_LINK_PORT:-8651}
      - --policy=${TESTBED_POLICY:-adaptive}
      - --stem-cells=${TESTBED_STEM_CELLS:-0}
      - --tls
      - --tls-cert=/run/secrets/certificate
      - --tls-key=/run/secrets/key
      - --advertise=${TESTBED_ADVERTISE:?give the host that `testbed credentials` was given}
      - --hide-token
    secrets: [certificate, key]
    ports:
      - target: ${TESTBED_LINK_PORT:-8651}
        published: ${TESTBED_LINK_PORT:-8651}
        mode: host

  invoker:
    secrets: [join-token]
    environment:
      TESTBED_JOIN_FILE: /run/secrets/join-token
      # This replaces the plain URL, which Swarm would keep in place of an empty value.
      TESTBED_URL: https://${TESTBED_ADVERTISE}:${TESTBED_PORT:-8640}

secrets:
  token:
    file: ${TESTBED_CREDENTIALS:-credentials}/token
  certificate:
    file: ${TESTBED_CREDENTIALS:-credentials}/certificate.pem
  key:
    file: ${TESTBED_CREDENTIALS:-credentials}/key.pem
  join-token:
    file: ${TESTBED_CREDENTIALS:-credentials}/join-token
