"""Celery, as broker and result backend. Its worker imports this file too."""

import os

from celery import Celery, chord

from driven import expect, note_run, serve

app = Celery("jobs", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
count = app.task(note_run, name="count")


@app.task(name="total")
def total(numbers):
    return sum(numbers)


def send(n):
    count.apply_async((n,), task_id=f"counted-{n}")


def receive(n):
    expect(app.AsyncResult(f"counted-{n}").get(), n)


def settle(_):
    expect(app.backend.client.exists("celery", "unacked"), 0)


def exercise():
    expect(chord([total.s([1, 2]), total.s([3])])(total.s()).get(), 6)
    with app.connection() as connection:
        events = []
        capturing = app.events.Receiver(connection, handlers={"*": events.append}).itercapture(timeout=30)
        while not events:
            next(capturing)
        capturing.close()
        expect(events[0]["hostname"].startswith("celery@"), True)


if __name__ == "__main__":
    serve(exercise, send, receive, settle)
