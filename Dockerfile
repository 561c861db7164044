# The scheduler, the invokers and Locust of compose.yaml and stack.yaml. Functions have their own.
# Classic syntax and no shell, so that any base with Python 3.11 or later and pip will do.
ARG BASE=python:3.12-slim
FROM $BASE
ARG PIP_INDEX_URL=""
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
ENV PYTHONPATH=/opt/testbed PYTHONUNBUFFERED=1 HOME=/tmp TESTBED_HOME=/state
WORKDIR /opt/source

# The dependencies come first, so that a change to the scheduler does not install them again.
# Those that only simulate, compare and draw would double the image, and no service uses them.
COPY pyproject.toml ./
RUN ["python3", "-c", "import subprocess, sys, tomllib; needs = tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies']; needs = [it for it in needs if not it.startswith(('joblib', 'plotly', 'scipy'))]; subprocess.run([sys.executable, '-m', 'pip', 'install', '--quiet', '--target', '/opt/testbed', *needs], check=True)"]
RUN ["python3", "-c", "import os; os.mkdir('/state'); os.chown('/state', 65534, 65534); os.makedirs('/tmp', exist_ok=True); os.chmod('/tmp', 0o1777)"]

COPY . ./
RUN ["python3", "-m", "pip", "install", "--quiet", "--no-deps", "--target", "/opt/testbed", "."]
WORKDIR /tmp
USER 65534:65534
ENTRYPOINT ["python3", "-m", "testbed"]
