"""Celery, as broker and result backend. Its worker imports this file too."""

import os

from celery import Celery, chord

from driven import QUEUES, expect, note_run, serve

app = Celery("jobs", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
count = app.task(note_run, name="count")


@app.task(name="total")
def total(numbers):
    return sum(numbers)


def send(n):
    count.apply_async((n,), task_id=f"counted-{n}", queue=QUEUES[n % len(QUEUES)])


def postpone(n):
    count.apply_async((n,), countdown=1)


def receive(n):
    expect(app.AsyncResult(f"counted-{n}").get(timeout=60), n)


def settle(_):
    expect(app.backend.client.exists("celery", "unacked", *QUEUES), 0)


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
    serve(exercise, send, postpone, receive, settle)
