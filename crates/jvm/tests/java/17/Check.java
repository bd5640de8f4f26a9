import java.util.Arrays;

/** Prints the value of an expression, or what it throws, so that two VMs can be compared line by line. */
public class Check {
  public interface Expression { Object get() throws Throwable; }
  public interface Statement { void run() throws Throwable; }

  public static void value(String label, Expression expression) {
    String shown;
    try {
      shown = Arrays.deepToString(new Object[] {expression.get()});
    } catch (Throwable thrown) {
      shown = "threw " + thrown;
      for (Throwable cause = thrown.getCause(); cause != null; cause = cause.getCause()) shown += " <- " + cause;
    }
    System.out.println(label + ": " + shown);
  }

  public static void run(String label, Statement statement) {
    value(label, () -> { statement.run(); return "done"; });
  }

  /** For exceptions whose messages hold addresses or come from the operating system. */
  public static void failure(String label, Statement statement) {
    value(label, () -> {
      try { statement.run(); return "no exception"; } catch (Throwable thrown) { return thrown.getClass(); }
    });
  }

  public static String hex(byte[] bytes) {
    return java.util.HexFormat.of().formatHex(bytes);
  }
}
