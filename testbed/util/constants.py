"""Limits and defaults that the command line needs at start-up, kept where they import quickly."""

from enum import StrEnum

MIB = 2**20
GIB = 2**30

MAX_LOCAL_INVOKERS = 256
MIN_POOLED_CONTAINERS = 2  # for each function
MAX_POOLED_CONTAINERS = 256  # Past this, none is started ahead of use.
MAX_WORKERS = 256
MAX_STEM_CELLS = 64
MAX_GANG_SIZE = 256
MAX_EXPLANATIONS = 100
MAX_REPEATS = 1000
MAX_SEED = 2**53  # the report's JavaScript cannot tell larger integers apart
MAX_PORT = 65535

DEFAULT_SEED = 1
DEFAULT_PORT = 8640
LOOPBACK = "127.0.0.1"
ALL_ADDRESSES = "0.0.0.0"


class EngineKind(StrEnum):
    DOCKER = "docker"
    PROCESS = "process"
