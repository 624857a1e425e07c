"""Django's own cache backend."""

import os
import time

from django.conf import settings
from django.core.cache import cache, caches

from driven import expect, serve

backend, url = "django.core.cache.backends.redis.RedisCache", os.environ["REDIS_URL"]
# clear() empties a whole database, so the cache that is cleared has one to itself.
settings.configure(CACHES={
    "default": {"BACKEND": backend, "LOCATION": url},
    "pages": {"BACKEND": backend, "LOCATION": url.rsplit("/", 1)[0] + "/15"},
})
COPIES = [f"latest-{letter}" for letter in "abcdefgh"]


def send(n: int) -> None:
    expect(cache.add("count", 0, timeout=None), n == 0)
    expect(cache.incr("count"), n + 1)
    expect(cache.set_many(dict.fromkeys([f"item-{n}", *COPIES], n)), [])


def receive(n: int) -> None:
    while f"item-{n}" not in (found := cache.get_many([f"item-{n}", *COPIES])):
        time.sleep(0.005)
    expect(found.pop(f"item-{n}"), n)
    expect(found, dict.fromkeys(COPIES, max(n, *found.values())))
    expect(cache.delete(f"item-{n}"), True)


def settle(total: int) -> None:
    expect(cache.get("count"), total)
    expect(cache.get_many(f"item-{n}" for n in range(total)), {})


def exercise() -> None:
    pages, bodies = caches["pages"], {f"page-{n}": {"title": n} for n in range(20)}
    pages.set_many(bodies, timeout=60)
    expect(pages.get_many(bodies), bodies)
    expect((pages.touch("page-0", None), pages.get_or_set("other", "made")), (True, "made"))
    pages.delete_many(list(bodies)[1:])
    expect(list(pages.get_many(bodies)), ["page-0"])
    pages.set_many(bodies)
    pages.clear()
    expect(pages.get_many([*bodies, "other"]), {})


serve(exercise, send, receive, settle)
