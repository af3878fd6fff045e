"""Goes through the phases that its arguments name, and then writes one more shuffle's result to FOLDER/answer.

work:GATE   shuffles again and again, until the file FOLDER/GATE exists
rest:GATE   does nothing until then
work        shuffles once
fail        raises an error
table       writes a Parquet table, and reads it back
package     adds up with the package addict, which only the executors need
"""

import json
import os
import pwd
import sys
import time

from pyspark import SparkContext, TaskContext

folder, *phases = sys.argv[1:]
spark = SparkContext(appName="sums")
Path = spark._jvm.org.apache.hadoop.fs.Path
store = Path(folder).getFileSystem(spark._jsc.hadoopConfiguration())


def report(**facts):
    print("REPORT", json.dumps(facts), flush=True)


def modulus():
    with open("packed/numbers/modulus") as file:
        return int(file.read())


def keyed(numbers):
    # Spark asks for another executor only when tasks have waited for a second.
    time.sleep(1.5)
    by = modulus()
    return ((number % by, number) for number in numbers)


def sums():
    return spark.parallelize(range(10_000), 4).mapPartitions(keyed).reduceByKey(lambda a, b: a + b, 4)


def with_place(pairs):
    gpus = TaskContext.get().resources().get("gpu")
    yield list(pairs), os.environ["CONTAINER_ID"], gpus.addresses if gpus else []


def work(phase):
    parts = sums().mapPartitions(with_place).collect()
    report(
        phase=phase,
        sums=sorted(pair for pairs, _, _ in parts for pair in pairs),
        containers=sorted({container for _, container, _ in parts}),
        gpus=sorted({gpu for _, _, gpus in parts for gpu in gpus}),
    )


def table():
    from pyspark.sql import SparkSession

    session = SparkSession(spark)
    session.range(10_000, numPartitions=2).selectExpr("id % 3 as key", "id").write.parquet(f"{folder}/table")
    rows = session.read.parquet(f"{folder}/table").groupBy("key").sum("id").collect()
    report(phase="table", sums=sorted(map(list, rows)))


def with_addict(pair):
    from addict import Dict

    return Dict(pair=pair).pair, (pwd.getpwuid(os.getuid()).pw_name, os.environ["JAVA_HOME"])


def package():
    pairs, executors = zip(*sums().map(with_addict).collect())
    report(phase="package", sums=sorted(pairs), executors=sorted(set(executors)))


for phase in phases:
    kind, _, gate = phase.partition(":")
    if kind == "fail":
        raise RuntimeError("this attempt was meant to fail")
    while True:
        {"work": lambda: work(phase), "table": table, "package": package, "rest": lambda: time.sleep(0.5)}[kind]()
        if not gate or store.exists(Path(f"{folder}/{gate}")):
            break

sums().map(json.dumps).saveAsTextFile(f"{folder}/answer")
spark.stop()
