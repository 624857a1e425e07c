"""rq, with a worker that forks for each job."""

from rq import Queue, Worker
from rq.command import send_shutdown_command
from rq.job import Job, JobStatus
from rq.results import Result

from driven import connect, expect, serve

connection = connect()
backlog = Queue("backlog", connection=connection)
urgent = Queue("urgent", connection=connection)
counted = Queue("counted", connection=connection)


def put(n: int) -> None:
    backlog.enqueue("math.sqrt", n, job_id=f"item-{n}")


def find(n: int) -> None:
    expect(Job.fetch(f"item-{n}", connection=connection).args, (n,))
    expect(backlog.get_job_position(f"item-{n}") is not None, True)


def send(n: int) -> None:
    counted.enqueue("driven.note_run", n, job_id=f"counted-{n}")


def receive(n: int) -> None:
    expect(Result.fetch_latest(Job(f"counted-{n}", connection=connection), timeout=60).return_value, n)


def settle(total: int) -> None:
    expect((counted.count, counted.started_job_registry.count, counted.finished_job_registry.count), (0, 0, total))
    # The worker leaves only if it has subscribed to its commands again.
    for worker in Worker.all(queue=counted):
        send_shutdown_command(connection, worker.name)
    expect(Worker.count(queue=counted), 0)


def exercise() -> None:
    first = urgent.enqueue("math.factorial", 5)
    dependent = urgent.enqueue("math.sqrt", 16, depends_on=first)
    failing = urgent.enqueue("math.sqrt", -1)
    Worker([urgent], connection=connection).work(max_jobs=3, logging_level="CRITICAL")
    expect((first.return_value(), dependent.return_value()), (120, 4.0))
    expect(failing.get_status(), JobStatus.FAILED)
    expect(failing.id in urgent.failed_job_registry.get_job_ids(), True)


serve(exercise, put, find, send, receive, settle)
