package app;

import java.io.InputStream;
import java.util.*;

/** What the tests of the vm- tools call. */
public class Sample {
  public enum Colour { RED, GREEN }

  static final String GREETING = "hello";
  private static int counter = 40;
  static byte[] key = {1, 2, (byte) 0xff};
  private String name;

  static {
    System.out.println("initialised");
  }

  Sample(String name) {
    this.name = name;
  }

  private String greet(String other) {
    return name + " greets " + other;
  }

  static int next() { return ++counter; }
  static int divide(int left, int right) { return left / right; }
  static String kind(int value) { return "int"; }
  static String kind(long value) { return "long"; }
  static String kind() { return "nothing"; }

  static Object[] echo(boolean z, byte b, char c, short s, int i, long j, float f, double d, String text) {
    return new Object[] {z, b, c, s, i, j, f, d, text};
  }

  static String describe(List<?> list, Map<?, ?> map, Colour colour, Class<?> type, Long boxed, int[][] grid) {
    return String.join(" ", list.toString(), map.toString(), colour.name(), type.getName(), boxed.toString(),
        Arrays.deepToString(grid));
  }

  static byte[] twice(byte[] bytes) {
    byte[] both = Arrays.copyOf(bytes, 2 * bytes.length);
    System.arraycopy(bytes, 0, both, bytes.length, bytes.length);
    return both;
  }

  static Object[] knot() {
    Object[] knot = {null, new Object() {
      public String toString() {
        while (true) counter += 0;
      }
    }};
    return (Object[]) (knot[0] = knot);
  }

  static void spin() {
    System.out.println("spinning");
    while (true) counter += 0;
  }

  static String callers() {
    StackTraceElement[] viaThrowable = new Throwable().getStackTrace();
    return viaThrowable[1] + " " + Thread.currentThread().getStackTrace()[3].getMethodName() + " "
        + StackWalker.getInstance().walk(frames -> frames.skip(1).findFirst()).get().getClassName();
  }

  static native long serial();
  static long licence() { return serial() + 1; }
  static int dependent() { return Absent.number() + 1; }

  static Object unpack() throws Exception {
    try (InputStream in = Sample.class.getResourceAsStream("/payload.bin")) {
      byte[] bytes = in.readAllBytes();
      return new ClassLoader() {
        Class<?> define() {
          return defineClass(null, bytes, 0, bytes.length);
        }
      }.define().getName();
    }
  }
}

class Absent {
  static int number() { return 5; }
}

class Packed {
  static String secret() { return new String(new char[] {'i', 'n', 'n', 'e', 'r'}); }
}

class Outer {
  static int value = Inner.value + 1;
}

class Inner {
  static int value = 10;
}

class Needy {
  static int value = Absent.number() + 2;
}

class Borrower {
  static String own() { return pick(Absent.number()); }
  static String pick(int index) { return "zero one".split(" ")[index]; }
}
