/** One instruction each, for comparison with the specification's definitions. */
public class Numbers {
  static int quotient(int a, int b) { return a / b; }
  static int remainder(int a, int b) { return a % b; }
  static long product(long a, long b) { return a * b; }
  static long shift(long a, int b) { return a >>> b; }
  static int toInt(double a) { return (int) a; }
  static long toLong(float a) { return (long) a; }
  static byte toByte(long a) { return (byte) a; }
  static char toChar(int a) { return (char) a; }
  static boolean less(double a, double b) { return a < b; }
  static String echo(String text) { return new StringBuilder().append(text).toString(); }
}
