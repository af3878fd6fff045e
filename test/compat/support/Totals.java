import org.apache.flink.api.common.RuntimeExecutionMode;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** For Flink 2. Adds up the numbers below 10,000 by their remainder of 3, and prints the sums on the client. */
public class Totals {
  public static void main(String[] args) throws Exception {
    StreamExecutionEnvironment flink = StreamExecutionEnvironment.getExecutionEnvironment();
    flink.setRuntimeMode(RuntimeExecutionMode.BATCH);
    flink
        .fromSequence(0, 9_999)
        .map(number -> Tuple2.of(number % 3, number))
        .returns(Types.TUPLE(Types.LONG, Types.LONG))
        .keyBy(pair -> pair.f0)
        .sum(1)
        .executeAndCollect(3)
        .forEach(System.out::println);
  }
}
