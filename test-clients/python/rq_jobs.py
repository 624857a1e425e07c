"""rq, with a worker that forks for each job."""

from rq import Queue, Worker
from rq.job import Job, JobStatus

from driven import connect, expect, serve

connection = connect()
backlog = Queue("backlog", connection=connection)
urgent = Queue("urgent", connection=connection)


def put(n: int) -> None:
    backlog.enqueue("math.sqrt", n, job_id=f"item-{n}")


def find(n: int) -> None:
    expect(Job.fetch(f"item-{n}", connection=connection).args, (n,))
    expect(backlog.get_job_position(f"item-{n}") is not None, True)


def exercise() -> None:
    first = urgent.enqueue("math.factorial", 5)
    dependent = urgent.enqueue("math.sqrt", 16, depends_on=first)
    failing = urgent.enqueue("math.sqrt", -1)
    Worker([urgent], connection=connection).work(max_jobs=3, logging_level="CRITICAL")
    expect((first.return_value(), dependent.return_value()), (120, 4.0))
    expect(failing.get_status(), JobStatus.FAILED)
    expect(failing.id in urgent.failed_job_registry.get_job_ids(), True)


serve(exercise, put, find)
