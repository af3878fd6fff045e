import org.apache.flink.api.common.RuntimeExecutionMode;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Once FOLDER/gate exists, adds up the numbers below 10,000 by their remainder of 3, and writes FOLDER/answer. */
public class Sums {
  public static void main(String[] args) throws Exception {
    String folder = args[0];
    StreamExecutionEnvironment flink = StreamExecutionEnvironment.getExecutionEnvironment();
    flink.setRuntimeMode(RuntimeExecutionMode.BATCH);
    flink
        .fromSequence(0, 9_999)
        .map(number -> Tuple2.of(number == 0 ? awaitGate(folder) : number % 3, number))
        .returns(Types.TUPLE(Types.LONG, Types.LONG))
        .keyBy(pair -> pair.f0)
        .sum(1)
        .writeAsText(folder + "/answer")
        .setParallelism(1);
    flink.execute("sums");
  }

  private static long awaitGate(String folder) throws Exception {
    Path gate = new Path(folder, "gate");
    while (!gate.getFileSystem().exists(gate)) Thread.sleep(250);
    return 0;
  }
}
