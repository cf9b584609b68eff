"""Many movies at once, such as a plate: on this computer's cores, or on a Dask cluster."""

import os
import re
import signal
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from acquisition.errors import UserError
from acquisition.files import ChoiceNeeded, find_movies, movie_name, open_movie
from eigenbeat.compression import Job, compress_movie

Result = dict[str, Any]
SUFFIX = ".eigenbeat"
JOB_BYTES = 1.5e9  # of memory, at most, that one movie needs
CONNECT_TIMEOUT_S = 10
_stop: Any = None  # in a worker process, the event by which the command calls it off


def plan(inputs: list[Path], template: Job) -> list[Job]:
    """Return a job like `template` for each movie. One movie goes to its `out`, and several into it."""
    out = template.out
    wanted = [(movie, position) for movie in find_movies(inputs) for position in _positions(movie, template)]
    if len(wanted) == 1 and not out.is_dir():
        if os.path.lexists(out):
            raise UserError(f"{out} exists and is never overwritten; choose another name")
        outs = [out]
    elif out.exists() and not out.is_dir():
        raise UserError(f"--out {out} is a file, but {len(wanted)} movies need a folder; choose another name")
    else:
        outs = [out / (name + SUFFIX) for name in _names(wanted, template.reading["position"] == "all")]
    return [
        replace(template, movie=movie, out=path, reading=template.reading | {"position": position})
        for (movie, position), path in zip(wanted, outs, strict=True)
    ]


def _positions(movie: Path, template: Job) -> list[Any]:
    if template.reading["position"] != "all":
        return [template.reading["position"]]
    try:
        open_movie(
            movie, **{key: value for key, value in template.reading.items() if key != "position"}
        ).close()
    except ChoiceNeeded as error:
        return list(error.options.get("position", [None]))
    except (UserError, OSError):
        pass  # the job itself will say what is wrong
    return [None]


def _names(wanted: list[tuple[Path, Any]], with_position: bool) -> list[str]:
    """Name each recording after its movie; where names repeat, after the folders above it too."""
    names = []
    for movie, position in wanted:
        label = [re.sub(r"[^\w.-]+", "_", position)] if with_position and position else []
        names.append([*movie.resolve().parent.parts[1:], "_".join([movie_name(movie), *label])])
    depths = [1] * len(names)
    while True:
        joined = ["_".join(parts[-depth:]) for parts, depth in zip(names, depths, strict=True)]
        uses = Counter(name.casefold() for name in joined)  # as Windows and macOS see them
        repeated = [i for i, name in enumerate(joined) if uses[name.casefold()] > 1]
        if not repeated:
            return joined
        if all(depths[i] >= len(names[i]) for i in repeated):
            clashing = " and ".join(str(wanted[i][0]) for i in repeated[:2])
            raise UserError(f"{clashing} would have the same recording; rename one, or compress them apart")
        for i in repeated:
            depths[i] += 1


def here(jobs: list[Job], at_once: int | None) -> Iterator[Result]:
    """Yield the results as they come. Each movie runs in a worker process, whose death fails it alone."""
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
    from queue import SimpleQueue

    import psutil

    cores = os.cpu_count() or 1
    at_once = min(
        len(jobs), at_once or max(1, min(cores, int(psutil.virtual_memory().available / JOB_BYTES)))
    )
    context = multiprocessing.get_context("spawn")
    stop = context.Event()
    idle: SimpleQueue[ProcessPoolExecutor] = SimpleQueue()

    def new_worker() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, context, _start_worker, (stop,))

    def run(job: Job) -> Result:
        worker = idle.get()
        try:
            return worker.submit(_attempt, _with_threads(job, max(1, cores // at_once))).result()
        except BrokenExecutor:
            worker.shutdown()
            worker = new_worker()
            return _failed(job, "its process died. Check that the drive is connected, or lower --jobs")
        finally:
            idle.put(worker)

    for _ in range(at_once):
        idle.put(new_worker())
    threads = ThreadPoolExecutor(at_once)
    try:
        for future in as_completed([threads.submit(run, job) for job in jobs]):
            yield future.result()
    finally:
        stop.set()
        threads.shutdown(cancel_futures=True)
        while not idle.empty():
            idle.get().shutdown()


def on_cluster(jobs: list[Job], address: str) -> Iterator[Result]:
    """Yield the results as they come from Dask workers, which must see the files under the same paths."""
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise UserError(
            '--scheduler needs Dask; install it with: pip install "eigenbeat[cluster]"'
        ) from error
    try:
        _greet(address)
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except Exception as error:  # whatever else listens there may answer with anything
        raise UserError(
            f"no Dask scheduler answers at {address}; give the address that `dask scheduler` prints"
        ) from error
    with client:
        sent = (replace(job, movie=job.movie.absolute(), out=job.out.absolute()) for job in jobs)
        futures = client.map(_attempt, [_with_threads(job, 1) for job in sent], pure=False)
        job_of = dict(zip(futures, jobs, strict=True))
        for future in as_completed(futures, loop=client.loop):
            job = job_of[future]
            try:
                yield future.result() | {"input": str(job.movie), "path": str(job.out)}
            except Exception as error:  # a worker died, or lacks eigenbeat
                yield _failed(job, f"the cluster could not run it ({error})")


def _greet(address: str) -> None:
    """Dask's client would wait for ever on a port that accepts the call and then says nothing."""
    import asyncio

    from distributed import Security
    from distributed.comm import connect

    async def call() -> None:
        await (await connect(address, **Security().get_connection_args("client"))).close()

    asyncio.run(asyncio.wait_for(call(), CONNECT_TIMEOUT_S))


def totals(results: list[Result]) -> Result:
    """Return the whole batch's facts."""
    counts = Counter(result["status"] for result in results)
    summed = ("frames_produced", "frames_recorded", "frames_dropped", "bytes_on_disk")
    return {
        "complete": not counts["failed"],
        **{status: counts[status] for status in ("compressed", "skipped", "failed")},
        **{key: sum(result.get(key, 0) for result in results) for key in summed},
        "recordings": results,
    }


def _with_threads(job: Job, threads: int) -> Job:
    return replace(job, engine=replace(job.engine, threads=threads))


def _start_worker(stop: Any) -> None:
    """Leave Ctrl-C to the command, and do not outlive it."""
    from multiprocessing import parent_process

    def follow_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    global _stop
    _stop = stop
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


def _attempt(job: Job) -> Result:
    def check(done: int, total: int) -> None:
        if _stop and done < total and _stop.is_set():
            raise InterruptedError("it was called off")

    try:
        return compress_movie(job, check)
    except Exception as error:  # one bad file must not stop the rest
        return _failed(job, str(error) or type(error).__name__)


def _failed(job: Job, cause: str) -> Result:
    error = cause if job.movie.name in cause else f"{job.movie}: {cause}"
    return {
        "input": str(job.movie),
        "status": "failed",
        "path": str(job.out),
        "complete": False,
        "error": error,
    }
