# The image of the scheduler and the invokers, for compose.yaml and stack.yaml. With
# WITH_LOCUST=true, it is the image of Compose's Locust. Functions have images of their own.
#
# It needs neither BuildKit nor a shell, so any base with Python 3.11 or later and pip will do.
ARG BASE=python:3.12-slim
FROM $BASE
ARG PIP_INDEX_URL=""
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore \
    PYTHONPATH=/opt/testbed PYTHONUNBUFFERED=1 HOME=/tmp TESTBED_HOME=/state
WORKDIR /tmp
ENTRYPOINT ["python3", "-m", "testbed"]

# The dependencies come first, so that a change to the source does not install them again.
COPY pyproject.toml image/prepare.py /opt/source/
RUN ["python3", "/opt/source/prepare.py", "services"]

# Both images share the layers above.
ARG WITH_LOCUST=false
RUN ["python3", "/opt/source/prepare.py", "locust"]

COPY . /opt/source/
RUN ["python3", "-m", "pip", "install", "--quiet", "--no-deps", "--target", "/opt/testbed", "/opt/source"]
USER 65534:65534
