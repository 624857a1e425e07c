"""What the Python programs share: their connection, and the test's requests."""

import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

import redis
from redis.cluster import ClusterNode, RedisCluster

QUEUES = os.environ["QUEUES"].split()


def connect(**options: Any) -> redis.Redis | RedisCluster:
    way = sys.argv[1]
    if way == "proxy":
        return redis.Redis.from_url(os.environ["REDIS_URL"], **options)
    addresses = [(host, int(port)) for host, port in (address.split(":") for address in sys.argv[2:])]
    options["socket_timeout"] = 5
    if way == "cluster":
        return RedisCluster(startup_nodes=[ClusterNode(*address) for address in addresses], **options)
    if way == "sentinel":
        return redis.Sentinel(addresses, socket_timeout=5).master_for("mymaster", **options)
    return redis.Redis(*addresses[0], **options)


def expect(got: object, want: object) -> None:
    if got != want:
        raise AssertionError(f"got {got!r}, want {want!r}")


def note_run(n: int) -> int:
    with open(os.environ["RUNS"], "a") as runs:
        runs.write(f"{n}\n")
    return n


def serve(exercise: Callable[[], None], *others: Callable[[int], None]) -> None:
    actions = {"exercise": lambda _: exercise()} | {action.__name__: action for action in others}
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        verb, number = line.split()
        try:
            actions[verb](int(number))
            print("ok", file=answers, flush=True)
        except Exception as error:
            traceback.print_exc()
            print(type(error).__name__, repr(str(error)), file=answers, flush=True)
