import java.security.MessageDigest;
import java.util.*;
import javax.crypto.Cipher;
import javax.crypto.spec.SecretKeySpec;

/** Small programs that each lean on one part of an interpreter. */
public class Kernels {
  /** Prints a kernel's result. With a third argument, it warms up first and also prints the CPU time, in seconds. */
  public static void main(String[] arguments) throws Exception {
    int size = Integer.parseInt(arguments[1]);
    if (arguments.length == 2) {
      System.out.println(run(arguments[0], size));
      return;
    }
    var threads = java.lang.management.ManagementFactory.getThreadMXBean();
    run(arguments[0], 1);
    long start = threads.getCurrentThreadCpuTime();
    System.out.println(run(arguments[0], size));
    System.out.println((threads.getCurrentThreadCpuTime() - start) / 1e9);
  }

  static String run(String kernel, int size) throws Exception {
    return switch (kernel) {
      case "Fib" -> Integer.toString(fibonacci(size));
      case "Sieve" -> Integer.toString(primes(size * 100_000));
      case "Maps" -> Integer.toString(maps(size * 10_000));
      case "Sb" -> Integer.toString(text(size * 10_000));
      case "Sha" -> digests(size);
      default -> des();
    };
  }

  static int nothing() {
    return 0;
  }

  static int fibonacci(int n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
  }

  static int primes(int limit) {
    boolean[] composite = new boolean[limit];
    int count = 0;
    for (int number = 2; number < limit; number++) {
      if (composite[number]) continue;
      count++;
      for (int multiple = 2 * number; multiple < limit; multiple += number) composite[multiple] = true;
    }
    return count;
  }

  static int maps(int steps) {
    Map<String, Integer> counts = new HashMap<>();
    TreeMap<Integer, Integer> latest = new TreeMap<>();
    for (int step = 0; step < steps; step++) {
      counts.merge("key" + step % 5003, 1, Integer::sum);
      latest.put(step * 31 % 1009, step);
    }
    return counts.hashCode() ^ latest.hashCode();
  }

  static int text(int steps) {
    StringBuilder line = new StringBuilder();
    int hash = 0;
    for (int step = 0; step < steps; step++) {
      line.append(step).append((char) ('a' + step % 26)).append(", ");
      if (line.length() > 200) {
        hash = 31 * hash + line.reverse().toString().hashCode();
        line.setLength(0);
      }
    }
    return hash;
  }

  static String digests(int rounds) throws Exception {
    MessageDigest sha = MessageDigest.getInstance("SHA-256");
    byte[] digest = new byte[32];
    for (int round = 0; round < rounds; round++) digest = sha.digest(digest);
    return Base64.getEncoder().encodeToString(digest);
  }

  static String des() throws Exception {
    Cipher cipher = Cipher.getInstance("DES");
    cipher.init(Cipher.ENCRYPT_MODE, new SecretKeySpec("8 bytes!".getBytes(), "DES"));
    return Base64.getEncoder().encodeToString(cipher.doFinal("the first result".getBytes()));
  }
}
