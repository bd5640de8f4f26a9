import java.util.*;
import java.util.concurrent.*;
import java.util.stream.*;

/** What releases 18 to 21 added: pattern switches, virtual threads and sequenced collections. */
public class Java21 extends Check {
  sealed interface Term {}
  record Number(int value) implements Term {}
  record Sum(Term left, Term right) implements Term {}
  enum Unit implements Term { ZERO, ONE }

  static int evaluate(Term term) {
    return switch (term) {
      case Number(int value) when value < 0 -> -value;
      case Number number -> number.value();
      case Sum(Term left, Term right) -> evaluate(left) + evaluate(right);
      case Unit.ZERO -> 0;
      case Unit.ONE -> 1;
    };
  }

  public static void main(String[] args) {
    value("patterns", () -> evaluate(new Sum(new Number(-4), new Sum(Unit.ONE, new Number(2)))));
    value("enum patterns", () -> switch (Unit.ONE) { case ZERO -> "zero"; case Unit unit when unit.ordinal() > 0 -> "more"; default -> "other"; });
    value("sequenced", () -> new LinkedHashSet<>(List.of(1, 2, 3)).reversed() + " " + "ab".repeat(2).indexOf('b', 2, 4) + new StringBuilder().repeat('x', 3));
    value("virtual threads", () -> {
      try (ExecutorService pool = Executors.newVirtualThreadPerTaskExecutor()) {
        List<Future<Integer>> all = IntStream.range(0, 2000).mapToObj(i -> pool.submit(() -> { Thread.sleep(10); return Thread.currentThread().isVirtual() ? i : 0; })).toList();
        int sum = 0;
        for (Future<Integer> each : all) sum += each.get();
        return sum;
      }
    });
    value("builder", () -> { Thread t = Thread.ofVirtual().name("v").start(() -> {}); t.join(); return t.getName() + t.getState() + t.isDaemon(); });
    value("flags", () -> Sum.class.accessFlags() + " " + Float.float16ToFloat((short) 0x3C01) + Math.unsignedMultiplyHigh(-1, -1));
  }
}
