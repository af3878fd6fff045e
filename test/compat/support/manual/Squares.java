import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Prints the first three squares. */
public class Squares {
  public static void main(String[] args) throws Exception {
    StreamExecutionEnvironment flink = StreamExecutionEnvironment.getExecutionEnvironment();
    flink.fromSequence(1, 3).map(number -> "square " + number * number).print();
    flink.execute("squares");
  }
}
