import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.io.DataOutputBuffer;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.lib.aggregate.ValueAggregator;
import org.apache.hadoop.mapreduce.lib.aggregate.ValueAggregatorBaseDescriptor;
import org.apache.hadoop.mapreduce.lib.partition.KeyFieldBasedComparator;
import org.apache.hadoop.mapreduce.lib.partition.KeyFieldBasedPartitioner;

/** Answers one question a line with Hadoop's own classes. Arguments are in hex. */
public class HadoopOracle {
  static byte[] bytes(String hex) {
    return HexFormat.of().parseHex(hex);
  }

  static String text(String hex) {
    return new String(bytes(hex), StandardCharsets.UTF_8);
  }

  static DataOutputBuffer serialized(String hex) throws Exception {
    DataOutputBuffer buffer = new DataOutputBuffer();
    new Text(bytes(hex)).write(buffer);
    return buffer;
  }

  static String answer(String[] words) throws Exception {
    StringBuilder answer = new StringBuilder();
    if (words[0].equals("aggregate")) {
      ValueAggregator<?> aggregator =
          ValueAggregatorBaseDescriptor.generateValueAggregator(text(words[1]), Long.MAX_VALUE);
      for (int i = 2; i < words.length; i++) aggregator.addNextValue(text(words[i]));
      return aggregator.getReport();
    }
    Configuration settings = new Configuration(false);
    if (words[0].equals("expand")) {
      for (int i = 1; i < words.length; i += 2) settings.set(text(words[i]), text(words[i + 1]));
      return settings.get(text(words[1]));
    }
    settings.set("mapreduce.partition.keycomparator.options", text(words[1]));
    settings.set("mapreduce.partition.keypartitioner.options", text(words[1]));
    settings.set("mapreduce.map.output.key.field.separator", text(words[2]));
    KeyFieldBasedComparator<Text, Text> comparator = new KeyFieldBasedComparator<>();
    KeyFieldBasedPartitioner<Text, Text> partitioner = new KeyFieldBasedPartitioner<>();
    comparator.setConf(settings);
    partitioner.setConf(settings);
    for (int i = 3; i < words.length; i++) {
      if (words[0].equals("partition")) {
        answer.append(partitioner.getPartition(new Text(bytes(words[i])), null, 97)).append(' ');
        continue;
      }
      for (int j = 3; j < words.length; j++) {
        DataOutputBuffer a = serialized(words[i]);
        DataOutputBuffer b = serialized(words[j]);
        int sign = comparator.compare(a.getData(), 0, a.getLength(), b.getData(), 0, b.getLength());
        answer.append(Integer.signum(sign)).append(' ');
      }
    }
    return answer.toString();
  }

  public static void main(String[] arguments) throws Exception {
    BufferedReader questions = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = questions.readLine()) != null; ) {
      System.out.println(answer(line.split(" ", -1)));
    }
  }
}
