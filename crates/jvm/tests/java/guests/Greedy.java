import java.util.*;
import java.util.concurrent.*;

/** Guests that run into each limit. */
public class Greedy {
  static int caught, rounds;
  static final List<Object> kept = new ArrayList<>();
  static final ConcurrentHashMap<String, String> map = new ConcurrentHashMap<>();
  static final Object lock = new Object();

  static class Table { static int runs; static final int[] VALUES = new int[1000]; static { runs++; for (int i = 0; i < 100_000; i++) VALUES[i % 1000] += step(); } static int step() { return 1; } }
  static class Dependent { static final int FIRST = Table.VALUES[0]; }

  static int add(int a, int b) { return a + b; }
  static int sumTo(int n) { int sum = 0; for (int i = 0; i < n; i++) sum += i; return sum; }
  static int caught() { return caught; }
  static String table() { return Dependent.FIRST + " " + Table.runs; }
  static void spin() { while (true) try { add(1, 2); } catch (Throwable t) { caught++; } finally { rounds++; } }
  static void spinInFinally() { try { spin(); } finally { caught++; } }
  static void spinInLibrary() { "a".repeat(60).matches("(.*a){25}b"); }
  static void spinUnderLocks() { synchronized (lock) { map.computeIfAbsent("key", key -> { spin(); return ""; }); } }
  static String useLocks() throws Exception { return CompletableFuture.supplyAsync(() -> { synchronized (lock) { map.computeIfAbsent("key", key -> "free"); return map.remove("key"); } }).get(); }
  static void spinInThreads() throws Exception { for (int i = 0; i < 4; i++) new Thread(Greedy::spin).start(); Thread.sleep(1_000_000); }
  static void spinInPool() { java.util.stream.IntStream.range(0, 8).parallel().forEach(i -> spin()); }
  static int usePool() { return java.util.stream.IntStream.range(0, 100).parallel().sum(); }
  static void spinSwallowed() { new FutureTask<>(Greedy::spin, null).run(); caught++; }
  static void spinHandingOver() { while (true) Thread.yield(); }
  static void spinPrinting() { while (true) System.out.println("x".repeat(1000)); }
  static void spinCopying() { byte[] big = new byte[1 << 22]; while (true) System.arraycopy(big, 0, big, 1, big.length - 1); }
  static void spinInMessage() { throw new RuntimeException("plain") { public String getMessage() { spin(); return ""; } }; }
  static int deep(int n) { return deep(n + 1) + 1; }
  static void deepInLoaders() throws Exception { new ClassLoader(null) { protected Class<?> findClass(String name) throws ClassNotFoundException { return Class.forName(name + "x", false, this); } }.loadClass("a"); }
  static void hoard() { List<long[]> all = new ArrayList<>(); while (true) all.add(new long[1 << 16]); }
  static void hoardForGood() { while (true) try { kept.add(new long[1 << 10]); } catch (OutOfMemoryError e) { rounds++; } }
  static void hoardNative() { while (true) kept.add(java.nio.ByteBuffer.allocateDirect(1 << 20)); }
  static void release() { kept.clear(); }
  static int churn() { int sum = 0; for (int i = 0; i < 300; i++) sum += new byte[1 << 20].length >> 20; return sum; }
  static void waitForever() throws Exception { synchronized (lock) { lock.wait(); } }
  static void deadlock() throws Exception {
    Object other = new Object();
    Thread t = new Thread(() -> { synchronized (other) { synchronized (lock) { caught++; } } });
    synchronized (lock) { t.start(); Thread.sleep(10); synchronized (other) { caught++; } }
  }
  static void exit() { try { System.exit(3); } finally { caught++; } }
  static void exitInThread() throws Exception { Thread t = new Thread(() -> Runtime.getRuntime().halt(4)); t.start(); t.join(); caught++; }
  static long sleepForADay() throws Exception { long start = System.currentTimeMillis(); Thread.sleep(86_400_000); return (System.currentTimeMillis() - start) / 3_600_000; }
  static String encrypt() throws Exception {
    var cipher = javax.crypto.Cipher.getInstance("AES");
    cipher.init(1, new javax.crypto.spec.SecretKeySpec(new byte[16], "AES"));
    return String.format("%s %.1f", HexFormat.of().formatHex(cipher.doFinal(new byte[16]), 0, 4), 0.25 * 2);
  }
}
