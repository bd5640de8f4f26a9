import java.lang.ref.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.concurrent.locks.*;
import java.util.stream.*;

/** Threads, monitors, `java.util.concurrent`, and references. */
public class Threads extends Check {
  static int shared;
  static volatile boolean flag;
  static class Slow { static int value; static { try { Thread.sleep(30); } catch (InterruptedException e) { } value = 7; } }

  static Thread start(Statement body) {
    Thread thread = new Thread(() -> { try { body.run(); } catch (Throwable t) { System.out.println("in thread: " + t); } });
    thread.start();
    return thread;
  }
  static void await(Thread thread, Thread.State state) { while (thread.getState() != state) Thread.yield(); }
  public static int take(BlockingQueue<Integer> queue) throws InterruptedException { return queue.take(); }

  public static void main(String[] args) throws Exception {
    Object lock = new Object();
    Thread main = Thread.currentThread();
    value("main", () -> List.of(main.getName(), main.getThreadGroup().getName(), main.getPriority(), main.isDaemon(), main.isAlive(), main.getState()));
    value("mutual exclusion", () -> {
      List<Thread> all = new ArrayList<>();
      for (int t = 0; t < 4; t++) all.add(start(() -> { for (int i = 0; i < 20_000; i++) synchronized (lock) { int seen = shared; if (i % 500 == 0) Thread.yield(); shared = seen + 1; } }));
      for (Thread t : all) t.join();
      return shared;
    });
    value("spin", () -> { Thread t = start(() -> { Thread.sleep(5); flag = true; }); while (!flag) { } t.join(); return t.getState() + " " + t.isAlive(); });
    value("wait and notify", () -> { shared = 0; Thread t = start(() -> { synchronized (lock) { synchronized (lock) { while (shared == 0) lock.wait(); } shared++; } }); await(t, Thread.State.WAITING); synchronized (lock) { shared = 5; lock.notify(); await(t, Thread.State.BLOCKED); } t.join(); return shared; });
    value("timed wait", () -> { long t = System.nanoTime(); synchronized (lock) { lock.wait(20); } return System.nanoTime() - t >= 20_000_000; });
    run("interrupt sleep", () -> { Thread t = start(() -> Thread.sleep(100_000)); await(t, Thread.State.TIMED_WAITING); t.interrupt(); t.join(); });
    run("interrupt wait", () -> { Thread t = start(() -> { synchronized (lock) { lock.wait(); } }); await(t, Thread.State.WAITING); t.interrupt(); t.join(); });
    value("interrupt flag", () -> { main.interrupt(); LockSupport.park(); return Thread.interrupted() + " " + Thread.interrupted(); });
    value("other stack", () -> { Thread t = start(() -> new Semaphore(0).acquire()); await(t, Thread.State.WAITING); Object top = t.getStackTrace()[0]; t.interrupt(); t.join(); return top; });
    failure("start twice", () -> start(() -> {}).start());
    run("uncaught", () -> { Thread t = new Thread(() -> { throw new IllegalStateException("boom"); }, "w"); t.setUncaughtExceptionHandler((who, e) -> System.out.println(who.getName() + e)); t.start(); t.join(); });
    value("shared initialiser", () -> { int[] seen = new int[1]; Thread t = start(() -> seen[0] = Slow.value); int own = Slow.value; t.join(); return own + seen[0]; });
    value("thread locals", () -> { InheritableThreadLocal<String> local = new InheritableThreadLocal<>(); local.set("parent"); FutureTask<String> task = new FutureTask<>(local::get); new Thread(task).start(); return task.get(); });
    value("pool", () -> { ExecutorService pool = Executors.newFixedThreadPool(3); int sum = 0; for (Future<Integer> f : pool.invokeAll(IntStream.range(0, 20).<Callable<Integer>>mapToObj(i -> () -> i * i).toList())) sum += f.get(); pool.shutdown(); return sum + " " + pool.awaitTermination(5, TimeUnit.SECONDS); });
    value("scheduled", () -> { ScheduledExecutorService pool = Executors.newScheduledThreadPool(1); List<Integer> order = new Vector<>(); for (int d : new int[] {150, 10, 80}) pool.schedule(() -> order.add(d), d, TimeUnit.MILLISECONDS); pool.shutdown(); pool.awaitTermination(5, TimeUnit.SECONDS); return order; });
    value("futures", () -> CompletableFuture.supplyAsync(() -> 6).thenCombineAsync(CompletableFuture.supplyAsync(() -> 7), (a, b) -> a * b).thenApply(n -> 1 / (n - 42)).exceptionally(e -> -1).get());
    failure("time out", () -> new CompletableFuture<>().get(10, TimeUnit.MILLISECONDS));
    value("parallel stream", () -> LongStream.range(0, 50_000).parallel().filter(n -> n % 7 == 0).boxed().collect(Collectors.groupingByConcurrent(n -> n % 3, Collectors.counting())));
    value("blocking in reflection", () -> { BlockingQueue<Integer> q = new SynchronousQueue<>(); Thread t = start(() -> shared = (int) Threads.class.getMethod("take", BlockingQueue.class).invoke(null, q)); BlockingQueue.class.getMethod("put", Object.class).invoke(q, 9); t.join(); return shared; });
    value("barrier", () -> { AtomicInteger rounds = new AtomicInteger(); CyclicBarrier b = new CyclicBarrier(3, rounds::incrementAndGet); LongAdder sum = new LongAdder(); Statement work = () -> { for (int i = 0; i < 5; i++) { sum.add(i); b.await(); } }; Thread x = start(work), y = start(work); work.run(); x.join(); y.join(); return rounds + " " + sum; });
    value("many", () -> { CountDownLatch go = new CountDownLatch(1), done = new CountDownLatch(300); for (int i = 0; i < 300; i++) start(() -> { go.await(); done.countDown(); }); go.countDown(); done.await(); return done.getCount(); });
    value("timer", () -> { Timer timer = new Timer(); Exchanger<String> e = new Exchanger<>(); timer.schedule(new TimerTask() { public void run() { try { e.exchange("tick"); } catch (InterruptedException x) { } } }, 10); String got = e.exchange(""); timer.cancel(); return got; });
    value("references", () -> {
      ReferenceQueue<Object> queue = new ReferenceQueue<>(); Object kept = new Object();
      Reference<Object> weak = new WeakReference<>(new Object(), queue), strong = new WeakReference<>(kept), soft = new SoftReference<>(new int[9]);
      System.gc();
      return List.of(weak.get() == null, queue.remove(2000) == weak, strong.get() == kept, soft.get() != null);
    });
    value("dropped local", () -> { Object o = new Object(); Reference<Object> weak = new WeakReference<>(o); o = null; System.gc(); return weak.get(); });
    value("weak map", () -> { Map<Object, Integer> map = new WeakHashMap<>(); for (int i = 0; i < 100; i++) map.put(new Object(), i); for (int i = 0; i < 50 && !map.isEmpty(); i++) { System.gc(); Thread.sleep(10); } return map.size(); });
    value("cleaner", () -> { CountDownLatch cleaned = new CountDownLatch(1); Cleaner.create().register(new Object(), cleaned::countDown); System.gc(); return cleaned.await(2, TimeUnit.SECONDS); });
    value("garbage", () -> { Random random = new Random(1); Object[] kept = new Object[500]; long sum = 0; for (int i = 0; i < 150_000; i++) { int at = random.nextInt(500); if (kept[at] instanceof List<?> old) sum += ((int[]) old.get(0)).length + old.get(1).hashCode(); kept[at] = List.of(new int[random.nextInt(i % 100 == 0 ? 20_000 : 100)], "s" + i); } return sum; });
    start(() -> { Thread.sleep(50); System.out.println("after main"); });
  }
}
