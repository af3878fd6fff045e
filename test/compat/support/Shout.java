import java.io.IOException;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapred.MapReduceBase;
import org.apache.hadoop.mapred.Mapper;
import org.apache.hadoop.mapred.OutputCollector;
import org.apache.hadoop.mapred.Reporter;

/** A mapper that tasks can find only through -libjars. */
public class Shout extends MapReduceBase implements Mapper<LongWritable, Text, Text, Text> {
  public void map(LongWritable offset, Text line, OutputCollector<Text, Text> output, Reporter reporter) throws IOException {
    for (String word : line.toString().split(" ")) output.collect(new Text(word.toUpperCase()), new Text(""));
  }
}
