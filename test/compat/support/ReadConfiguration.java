import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;

/** Prints every property of the given files as Hadoop reads it, each key and each value followed by a NUL. */
public final class ReadConfiguration {
  public static void main(String[] files) {
    Configuration configuration = new Configuration(false);
    for (String file : files) configuration.addResource(new Path(file));
    for (var entry : configuration) System.out.print(entry.getKey() + "\0" + configuration.get(entry.getKey()) + "\0");
  }
}
