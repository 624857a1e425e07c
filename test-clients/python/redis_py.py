"""redis-py, in RESP2 and in RESP3 with its client-side cache."""

import time

from redis.cache import CacheConfig

from driven import connect, expect, serve

client = connect(decode_responses=True)


def put(n: int) -> None:
    client.set(f"item:{n}", n, ex=3600)


def find(n: int) -> None:
    expect(client.get(f"item:{n}"), str(n))


def send(n: int) -> None:
    expect(client.pipeline().incr("transactions").execute(), [n + 1])
    expect(client.incr("sent"), n + 1)
    client.rpush("numbers", n)


def receive(n: int) -> None:
    expect(client.blpop(["numbers"]), ("numbers", str(n)))


def settle(total: int) -> None:
    expect((client.get("sent"), client.llen("numbers")), (str(total), 0))


def exercise() -> None:
    pipeline = client.pipeline()
    pipeline.hset("user", mapping={"name": "Ada"}).zadd("scores", {"a": 1.5}).rpush("queue", "job")
    pipeline.execute()
    expect(client.hgetall("user"), {"name": "Ada"})
    expect(client.zrange("scores", 0, -1, withscores=True), [("a", 1.5)])
    expect(client.blpop(["queue"], 1), ("queue", "job"))
    expect(list(client.scan_iter(match="sco*", _type="zset")), ["scores"])
    expect(client.object("encoding", "scores"), "listpack")
    with client.lock("lock", timeout=60) as lock:
        expect(lock.owned(), True)
    entry = client.xadd("events", {"kind": "test"})
    expect(client.xrevrange("events", count=1), [(entry, {"kind": "test"})])
    publish_and_receive()
    change_cached()


def publish_and_receive() -> None:
    with client.pubsub() as subscription:
        subscription.subscribe("news")
        expect(subscription.get_message(timeout=30)["type"], "subscribe")
        client.publish("news", "hello")
        expect(subscription.get_message(timeout=30)["data"], "hello")


def change_cached() -> None:
    with connect(decode_responses=True, protocol=3, cache_config=CacheConfig()) as caching:
        for value in ("first", "second"):
            client.set("cached", value)
            while caching.get("cached") != value:
                time.sleep(0.01)


serve(exercise, put, find, send, receive, settle)
