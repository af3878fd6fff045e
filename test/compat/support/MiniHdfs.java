import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;

/** Runs two NameNodes and a DataNode, and a command for each line, until stdin closes. */
public final class MiniHdfs {
  public static void main(String[] unused) {
    try {
      var pair = new MiniDFSNNTopology.NSConf("corp")
          .addNN(new MiniDFSNNTopology.NNConf("nn0"))
          .addNN(new MiniDFSNNTopology.NNConf("nn1"));
      MiniDFSCluster cluster = new MiniDFSCluster.Builder(new HdfsConfiguration(), new File("hdfs").getAbsoluteFile())
          .nnTopology(new MiniDFSNNTopology().addNameservice(pair))
          .build();
      cluster.waitActive();
      BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
      for (String line; (line = input.readLine()) != null; ) {
        String[] words = line.split("\t");
        int index = Integer.parseInt(words[1]);
        switch (words[0]) {
          case "activate" -> cluster.transitionToActive(index);
          case "stop" -> cluster.shutdownNameNode(index);
          case "ports" -> System.out.print(
              cluster.getNameNodePort(index) + " " + cluster.getNameNode(index).getHttpAddress().getPort());
          default -> throw new IllegalArgumentException(line);
        }
        System.out.println("\0" + 0);
      }
    } catch (Throwable failure) {
      failure.printStackTrace(System.out);
    }
    Runtime.getRuntime().halt(0);
  }
}
