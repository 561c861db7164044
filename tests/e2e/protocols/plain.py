"""Waits until `meet` calls have begun in this container, and returns how many have."""

import time

begun = []


def main(params):
    begun.append(params)
    while len(begun) < params["meet"]:
        time.sleep(0.01)
    return len(begun)


def handler(event, context):
    return main(event)
