"""Goes through the phases that its arguments name, and then writes one more shuffle's result to FOLDER/answer.

work:GATE   shuffles again and again, until the file FOLDER/GATE exists
rest:GATE   does nothing until then
work        shuffles once
fail        raises an error
table       writes a Parquet table, and reads it back
package     adds up with the package addict, which only the executors need
hold        makes a shuffle and an RDD on disk, of which every executor has a part, and keeps both
reread:GATE reads those two again and again, and says which containers have computed them
inspect     asks each shuffle service for its executors' folders, and whether a block is corrupt
drop        removes the two
intrude     asks the shuffle services in spark.test.services for a block of the application spark.test.victim
"""

import json
import os
import pwd
import sys
import time

from pyspark import SparkContext, StorageLevel, TaskContext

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


held = {}


def signed_pairs():
    pairs = spark.parallelize(range(10_000), 4).mapPartitions(keyed)
    return pairs.mapValues(lambda number: (number, {os.environ["CONTAINER_ID"]}))


def add_signed(a, b):
    return a[0] + b[0], a[1] | b[1]


def read_held():
    def summary(pairs):
        totals = {}
        for key, value in pairs:
            totals[key] = add_signed(totals.get(key, (0, set())), value)
        writers = set().union(*(names for _, names in totals.values()))
        return sorted((key, total) for key, (total, _) in totals.items()), sorted(writers)

    (sums, shuffled_by), (cached_sums, cached_by) = (summary(held[name].collect()) for name in ["shuffled", "cached"])
    assert sums == cached_sums
    return {"sums": sums, "shuffledBy": shuffled_by, "cachedBy": cached_by}


def hold():
    executors = int(spark.getConf().get("spark.dynamicAllocation.maxExecutors"))
    while True:
        held["shuffled"] = signed_pairs().reduceByKey(add_signed, 4)
        held["cached"] = signed_pairs().persist(StorageLevel.DISK_ONLY)
        facts = read_held()
        if len(facts["shuffledBy"]) == len(facts["cachedBy"]) == executors:
            return report(phase="hold", **facts)
        drop_held()


def spark_env():
    return spark._jsc.sc().env()


def held_shuffle_id():
    rdd = held["shuffled"]._jrdd.rdd()
    while not rdd.dependencies().head().getClass().getSimpleName() == "ShuffleDependency":
        rdd = rdd.dependencies().head().rdd()
    return rdd.dependencies().head().shuffleId()


def drop_held():
    spark._jsc.sc().cleaner().get().doCleanupShuffle(held_shuffle_id(), True)
    held["cached"].unpersist(blocking=True)


def drop():
    facts = read_held()
    drop_held()
    report(phase="drop", **facts)


def strings(*items):
    array = spark._gateway.new_array(spark._jvm.String, len(items))
    for index, item in enumerate(items):
        array[index] = item
    return array


def inspect():
    client, shuffle = spark_env().blockManager().blockStoreClient(), held_shuffle_id()
    dirs, causes = set(), set()
    for status in spark_env().mapOutputTracker().shuffleStatuses().apply(shuffle).mapStatuses():
        at = status.location()
        answer = spark._jvm.java.util.concurrent.CompletableFuture()
        client.getHostLocalDirs(at.host(), at.port(), strings(at.executorId()), answer)
        dirs.update(answer.get()[at.executorId()])
        # With a wrong checksum from the reader, and a right one on the disk, the network is to blame.
        cause = client.diagnoseCorruption(at.host(), at.port(), at.executorId(), shuffle, status.mapId(), 0, 7, "ADLER32")
        causes.add(cause.toString())
    report(phase="inspect", dirs=sorted(dirs), causes=sorted(causes), **read_held())


def intrude():
    network, settings = spark._jvm.org.apache.spark.network, spark.getConf()
    victim = settings.get("spark.test.victim")
    values = spark._jvm.java.util.HashMap()
    values.putAll(dict(settings.getAll()))
    conf = network.util.TransportConf("shuffle", network.util.MapConfigProvider(values))

    def outcome(service, name):
        """Authenticates under that name, if there is one, with this application's own secret."""
        bootstraps = spark._jvm.java.util.ArrayList()
        if name:
            bootstraps.add(network.crypto.AuthClientBootstrap(conf, name, spark_env().securityManager()))
        factory = network.TransportContext(conf, network.server.NoOpRpcHandler()).createClientFactory(bootstraps)
        host, port = service.split(":")
        try:
            call = network.shuffle.protocol.OpenBlocks(victim, "1", strings("shuffle_0_0_0"))
            factory.createClient(host, int(port)).sendRpcSync(call.toByteBuffer(), 60_000)
            return "let in"
        except Exception as error:
            return str(error)
        finally:
            factory.close()

    names = {"asItself": spark.applicationId, "asVictim": victim, "asNobody": None}
    services = settings.get("spark.test.services").split(",")
    outcomes = [{how: outcome(service, name) for how, name in names.items()} for service in services]
    report(phase="intrude", outcomes=outcomes, **read_held())


actions = {
    "work": lambda: work(phase),
    "rest": lambda: time.sleep(0.5),
    "reread": lambda: report(phase=phase, **read_held()),
    **{action.__name__: action for action in [table, package, hold, inspect, drop, intrude]},
}

for phase in phases:
    kind, _, gate = phase.partition(":")
    if kind == "fail":
        raise RuntimeError("this attempt was meant to fail")
    while True:
        actions[kind]()
        if not gate or store.exists(Path(f"{folder}/{gate}")):
            break

sums().map(json.dumps).saveAsTextFile(f"{folder}/answer")
spark.stop()
