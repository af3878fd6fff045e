"""Runs HyperQueue's server and one worker, and takes orders as lines of JSON. Each answer is a line on descriptor 3."""

import json
import sys
import time
from pathlib import Path

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig


def submit(client, command):
    job = Job()
    job.program(["bash", "-c", command])
    client.submit(job)


def run_array(client, words, count):
    """Returns milliseconds. HyperQueue's own wait looks only once a second, so the tasks' output is watched instead."""
    folder = Path(f"array-{time.monotonic_ns()}").resolve()
    folder.mkdir()
    outputs = [folder / f"{index}.stdout" for index in range(count)]
    job = Job()
    for output in outputs:
        job.program(words, stdout=str(output), stderr=str(output.with_suffix(".stderr")))
    before = time.monotonic()
    submitted = client.submit(job)
    for output in outputs:
        while not (output.exists() and output.stat().st_size > 0):
            time.sleep(0.02)
    took = time.monotonic() - before
    client.wait_for_jobs([submitted])
    return took * 1000


with LocalCluster(str(Path("hyperqueue").resolve()), WorkerConfig(cores=int(sys.argv[1]))) as cluster:
    answers = open(3, "w", closefd=False)
    connection = cluster.client()
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps({"submit": submit, "array": run_array}[name](connection, *arguments)), file=answers, flush=True)
