"""Counts visits in the Redis that REDIS_URL names. Warm calls share one connection."""

import os
from typing import Any

import redis

database = redis.Redis.from_url(os.environ["REDIS_URL"])


def main(params: dict[str, Any]) -> dict[str, Any]:
    return {"visits": database.incr(f"visits:{params.get('page', 'home')}")}
