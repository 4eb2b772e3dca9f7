package flinkup;

import org.apache.flink.api.common.RuntimeExecutionMode;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple5;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Compares two outputs by key in a batch job. The job reports its result only in counters. */
public final class Diff {
  private Diff() {}

  /** Takes one argument, which describes the comparison in JSON. */
  public static void main(String[] args) throws Exception {
    StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
    env.setRuntimeMode(RuntimeExecutionMode.BATCH);
    env.fromSequence(0, new Rules(args[0]).task.get("splits").size())
        .uid("splits")
        .rebalance()
        .flatMap(
            new Splits(args[0]),
            Types.<Tuple5<String, Long, Long, String, String>>TUPLE(
                Types.STRING, Types.LONG, Types.LONG, Types.STRING, Types.STRING))
        .uid("read")
        .name("read")
        .keyBy(key -> key.f0, Types.STRING)
        .reduce(
            (a, b) ->
                Tuple5.of(
                    a.f0, a.f1 + b.f1, a.f2 + b.f2, a.f1 > 0 ? a.f3 : b.f3, a.f2 > 0 ? a.f4 : b.f4))
        .uid("join")
        .name("join")
        .map(new Verdicts(args[0]), Types.BOOLEAN)
        .uid("judge")
        .name("judge");
    env.execute("flinkup diff");
  }
}
