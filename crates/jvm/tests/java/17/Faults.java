import java.util.*;

/** The exceptions that the VM raises, with their messages and stack traces. */
public class Faults extends Check {
  static class Node { Node next; int value; long[] data; Node follow(String a, int[] b) { return next; } }
  static Node root;
  static int[][] grid = new int[2][];
  static int length(String text) { return text.length(); }
  static class Custom extends RuntimeException { Custom() { this("custom"); } Custom(String message) { super(message); } }
  static void thrower() { throw new Custom(); }
  static class Initializer { static StackTraceElement[] trace = new Throwable().getStackTrace(); }

  static List<String> own(StackTraceElement[] trace) {
    return Arrays.stream(trace).map(String::valueOf).toList();
  }

  @SuppressWarnings({"unchecked", "rawtypes"})
  public static void main(String[] args) {
    Node node = new Node();
    value("parameter", () -> length(null));
    value("static", () -> root.value);
    value("chain", () -> node.next.next.value);
    run("assign", () -> node.next.value = 1);
    value("call result", () -> node.follow("", null).follow("", null));
    value("element", () -> grid[1][0]);
    value("index expression", () -> { int i = 1; return grid[i].length; });
    run("store", () -> node.data[0] = 1);
    run("throw", () -> { RuntimeException e = null; throw e; });
    run("monitor", () -> { Object o = null; synchronized (o) { } });
    value("either", () -> (node.value > 0 ? node.next : root).value);
    value("unbox", () -> { Integer boxed = new HashMap<String, Integer>().get(""); return boxed + 1; });
    value("explicit", () -> { throw new NullPointerException(); });
    value("intrinsic receiver", () -> { StringBuilder b = null; return b.append('c'); });
    value("bounds", () -> grid[-1]);
    value("negative", () -> new long[-3]);
    value("negative inner", () -> new int[0][-1]);
    value("huge", () -> { try { return new long[Integer.MAX_VALUE - 8][1 << 20]; } catch (OutOfMemoryError e) { return "no room"; } });
    value("too long", () -> new byte[Integer.MAX_VALUE]);
    value("division", () -> 1L % node.value);
    value("cast", () -> (String) (Object) 1);
    value("cast across modules", () -> (Node) (Object) new int[0]);
    value("cast in a bridge", () -> ((Comparable) "a").compareTo(1));
    run("array store", () -> ((Object[]) new String[1])[0] = 1);
    run("notify", node::notify);
    value("string index", () -> "abc".charAt(3));
    value("substring", () -> "abc".substring(2, 1));
    value("list index", () -> new ArrayList<>().get(0));
    Object[][] copies = {
      {null, 0, grid, 0, 0}, {"", 0, grid, 0, 0}, {grid, 0, "", 0, 0}, {new int[1], 0, new long[1], 0, 1}, {grid, 0, new int[1], 0, 1},
      {grid, -1, grid, 0, 1}, {new byte[2], 0, new byte[3], -1, 1}, {grid, 0, grid, 0, -1}, {new char[2], 1, new char[9], 0, 2},
      {new int[9], 0, new int[2], 1, Integer.MAX_VALUE}, {new Object[] {"", 1}, 0, new String[2], 0, 2}, {new Integer[] {1}, 0, new String[1], 0, 1},
    };
    for (Object[] c : copies) run("arraycopy", () -> System.arraycopy(c[0], (int) c[1], c[2], (int) c[3], (int) c[4]));
    value("trace", () -> { try { thrower(); return null; } catch (Custom e) { return own(e.getStackTrace()); } });
    value("library trace", () -> { try { return Integer.parseInt("x"); } catch (RuntimeException e) { return own(e.getStackTrace()); } });
    value("native trace", () -> { try { node.notify(); return null; } catch (RuntimeException e) { return own(e.getStackTrace()); } });
    value("initializer trace", () -> own(Initializer.trace));
    value("thread trace", () -> own(Thread.currentThread().getStackTrace()));
    value("walker", () -> StackWalker.getInstance().walk(frames -> frames.map(f -> f + "@" + f.getByteCodeIndex()).toList()));
    value("walker classes", () -> StackWalker.getInstance(StackWalker.Option.RETAIN_CLASS_REFERENCE)
        .walk(frames -> frames.map(f -> f.getDeclaringClass() + f.getDescriptor()).toList()));
    value("walker caller", () -> StackWalker.getInstance(StackWalker.Option.RETAIN_CLASS_REFERENCE).getCallerClass());
    value("long walk", () -> walkFrom(300));
    value("reflective depth", () -> Faults.class.getDeclaredMethod("depths").invoke(null));
  }

  static long walkFrom(int depth) { return depth > 0 ? walkFrom(depth - 1) : StackWalker.getInstance().walk(java.util.stream.Stream::count); }
  static String depths() { return new Throwable().getStackTrace().length + " " + walkFrom(0); }
}
