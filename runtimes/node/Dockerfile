# Classic syntax and no shell: docker-py has no BuildKit, and the base may hold only Node.js.
ARG BASE
FROM $BASE
COPY runtime.js /opt/testbed/
ENV HOME=/tmp
USER 65534:65534
RUN ["node", "--check", "/opt/testbed/runtime.js"]
# V8 would size its heap by the memory limit at the start, which a stem cell outgrows.
ENTRYPOINT ["node", "--max-old-space-size=1048576", "/opt/testbed/runtime.js", "/tmp/function"]
