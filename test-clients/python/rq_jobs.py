"""rq, with a worker that forks for each job."""

import time
from datetime import timedelta

from rq import Queue, Worker
from rq.command import send_shutdown_command
from rq.job import Job, JobStatus
from rq.results import Result

from driven import QUEUES, connect, expect, serve

connection = connect()
backlog = Queue("backlog", connection=connection)
urgent = Queue("urgent", connection=connection)
later = Queue("later", connection=connection)
counted = [Queue(name, connection=connection) for name in QUEUES]


def put(n: int) -> None:
    backlog.enqueue("math.sqrt", n, job_id=f"item-{n}")


def find(n: int) -> None:
    expect(Job.fetch(f"item-{n}", connection=connection).args, (n,))
    expect(backlog.get_job_position(f"item-{n}") is not None, True)


def send(n: int) -> None:
    counted[n % len(counted)].enqueue("driven.note_run", n, job_id=f"counted-{n}")


def postpone(n: int) -> None:
    later.enqueue_in(timedelta(seconds=1), "driven.note_run", n)


def receive(n: int) -> None:
    expect(Result.fetch_latest(Job(f"counted-{n}", connection=connection), timeout=60).return_value, n)


def settle(total: int) -> None:
    # After a failed WATCH rq leaves a finished job among the started ones, and later takes it for abandoned.
    expect(sum(queue.count + connection.zcard(queue.started_job_registry.key) for queue in counted), 0)
    expect(sum(queue.finished_job_registry.count for queue in counted), total)
    # The worker leaves only if it still hears its commands.
    for worker in Worker.all(queue=later):
        send_shutdown_command(connection, worker.name)
    # A second command would interrupt it while it stops its scheduler.
    while Worker.count(queue=later) > 0:
        time.sleep(0.02)


def exercise() -> None:
    first = urgent.enqueue("math.factorial", 5)
    dependent = urgent.enqueue("math.sqrt", 16, depends_on=first)
    failing = urgent.enqueue("math.sqrt", -1)
    Worker([urgent], connection=connection).work(max_jobs=3, logging_level="CRITICAL")
    expect((first.return_value(), dependent.return_value()), (120, 4.0))
    expect(failing.get_status(), JobStatus.FAILED)
    expect(failing.id in urgent.failed_job_registry.get_job_ids(), True)


serve(exercise, put, find, send, postpone, receive, settle)
