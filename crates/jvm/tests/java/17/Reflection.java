import java.io.*;
import java.lang.annotation.*;
import java.lang.reflect.*;
import java.util.*;

/** Core reflection, annotations, proxies, modules and class loaders. */
public class Reflection extends Check {
  @Retention(RetentionPolicy.RUNTIME) @Inherited @Target({ElementType.TYPE_USE, ElementType.TYPE, ElementType.METHOD, ElementType.FIELD, ElementType.PARAMETER, ElementType.RECORD_COMPONENT})
  @interface Tag { String value() default "none"; long[] sizes() default {1, 2}; Class<?> type() default int[].class; Thread.State state() default Thread.State.NEW; }
  @Tag("class") static class Sample<T extends Comparable<T>> implements Serializable {
    @Tag private List<@Tag("use") T> items; static final Integer FIXED = 1; private final int id; protected static long count;
    Sample() { this(1); }
    private Sample(int id) { this.id = id; }
    @Tag(sizes = 3) static double mix(byte a, @Tag("p") long b, double c, String... rest) throws IOException { return a + b + c + rest.length; }
    void fail() { throw new IllegalStateException("inside"); }
  }
  static class Child extends Sample<String> {}
  sealed interface Tree permits Leaf {}
  record Leaf(@Tag("r") int value, List<String> names) implements Tree {}
  public interface Greeter { String greet(String name, int times); default long size() { return 4; } }
  public static class Isolated implements java.util.function.Supplier<String> { static int n; public String get() { return ++n + getClass().getClassLoader().getName(); } }

  static List<String> sorted(Object[] members) { return Arrays.stream(members).map(String::valueOf).sorted().toList(); }
  static byte[] bytesOf(Class<?> c) throws IOException { try (InputStream in = c.getResourceAsStream(c.getName() + ".class")) { return in.readAllBytes(); } }
  static class Loader extends ClassLoader {
    Loader() { super("own", null); }
    Class<?> define(String name, byte[] bytes) { return defineClass(name, bytes, 0, bytes.length); }
  }

  public static void main(String[] args) throws Exception {
    class Local {}
    Object anonymous = new Object() {};
    for (Class<?> c : List.of(int.class, void.class, String[][].class, Sample.class, Tag.class, Leaf.class, Tree.class, Local.class, anonymous.getClass(), Map.Entry.class, Thread.State.class, java.sql.Date.class))
      value(c.getName(), () -> Arrays.asList(c.toGenericString(), c.getSimpleName(), c.getCanonicalName(), c.getModifiers(), c.getSuperclass(), sorted(c.getInterfaces()), c.getDeclaringClass(),
          c.getEnclosingMethod(), c.getNestHost(), c.isRecord(), c.isSealed(), c.isEnum(), c.getComponentType(), c.getModule().getName(), c.getPackage(), c.descriptorString(),
          c.getClassLoader() == null ? null : c.getClassLoader().getName()));
    value("members", () -> List.of(Arrays.toString(Sample.class.getDeclaredFields()), sorted(Sample.class.getDeclaredMethods()), sorted(Sample.class.getDeclaredConstructors())));
    value("nested", () -> List.of(sorted(Reflection.class.getDeclaredClasses()), sorted(Reflection.class.getNestMembers()), sorted(Tree.class.getPermittedSubclasses())));
    value("public methods", () -> sorted(ArrayList.class.getMethods()).hashCode());
    Method mix = Sample.class.getDeclaredMethod("mix", byte.class, long.class, double.class, String[].class);
    Field items = Sample.class.getDeclaredField("items");
    value("generics", () -> List.of(items.getGenericType(), Child.class.getGenericSuperclass(), mix.toGenericString(), sorted(mix.getParameters())));
    value("annotations", () -> List.of(Child.class.getAnnotation(Tag.class).value(), mix.getAnnotation(Tag.class).sizes()[0], items.getAnnotation(Tag.class).type(),
        ((Tag) mix.getParameterAnnotations()[1][0]).state(), ((AnnotatedParameterizedType) items.getAnnotatedType()).getAnnotatedActualTypeArguments()[0].getAnnotation(Tag.class).value()));
    value("components", () -> { RecordComponent c = Leaf.class.getRecordComponents()[0]; return List.of(c, c.getAnnotation(Tag.class).value(), c.getAccessor().invoke(new Leaf(3, null))); });
    value("invoke", () -> { double sum = 0; for (int i = 0; i < 40; i++) sum += (double) mix.invoke(null, (byte) 1, i, 'a', new String[2]); return sum; });
    System.out.println("caller of invoke: " + mix.invoke(null, (byte) 1, 2, 3, new String[0]));
    System.out.println("caller through invoke: " + java.lang.invoke.MethodHandles.class.getMethod("lookup").invoke(null));
    failure("wrong type", () -> mix.invoke(null, 1, 2, 3, null));
    failure("wrong count", () -> mix.invoke(null));
    failure("null primitive", () -> mix.invoke(null, null, 2, 3, null));
    failure("wrong receiver", () -> Sample.class.getDeclaredMethod("fail").invoke("text"));
    failure("null receiver", () -> Sample.class.getDeclaredMethod("fail").invoke(null));
    run("target throws", () -> Sample.class.getDeclaredMethod("fail").invoke(new Child()));
    value("virtual", () -> Object.class.getMethod("toString").invoke(List.of(1)) + "" + CharSequence.class.getMethod("length").invoke("abc"));
    value("construct", () -> { Field id = Sample.class.getDeclaredField("id"); id.setAccessible(true); Object o = Sample.class.getDeclaredConstructor(int.class).newInstance(7); id.setInt(o, id.getInt(o) + 1); return id.get(o); });
    failure("abstract", () -> Number.class.getConstructor().newInstance());
    run("static final", () -> { Field f = Sample.class.getDeclaredField("FIXED"); f.setAccessible(true); f.set(null, 2); });
    value("static field", () -> { Field f = Sample.class.getDeclaredField("count"); f.set(null, 'a'); return f.getDouble(null); });
    failure("closed module", () -> String.class.getDeclaredField("value").setAccessible(true));
    value("arrays", () -> { Object a = Array.newInstance(long.class, 2, 2); Array.setInt(Array.get(a, 1), 0, 5); Array.set(Array.get(a, 0), 1, 'c'); return new Object[] {a, Array.getLength(a), Array.getDouble(Array.get(a, 1), 0)}; });
    run("array mismatch", () -> Array.set(new int[1], 0, 1L));
    run("array element mismatch", () -> Array.set(new String[1], 0, 1L));
    value("not an array", () -> Array.getLength(""));
    for (String name : new String[] {"[[Ljava.lang.String;", "[I", "java/lang/String", "int", "no.Such", "[Lno.Such;", "", "java.lang.Nope"}) value("forName", () -> Class.forName(name));
    value("proxy", () -> {
      Greeter g = (Greeter) Proxy.newProxyInstance(Reflection.class.getClassLoader(), new Class<?>[] {Greeter.class, Runnable.class},
          (proxy, method, a) -> method.isDefault() ? InvocationHandler.invokeDefault(proxy, method, a) : method.getName() + Arrays.toString(a));
      return List.of(g.greet("x", 2), g.size(), g.toString(), Proxy.isProxyClass(g.getClass()));
    });
    run("undeclared", () -> ((Runnable) Proxy.newProxyInstance(null, new Class<?>[] {Runnable.class}, (p, m, a) -> { throw new IOException("io"); })).run());
    byte[] isolated = bytesOf(Isolated.class);
    value("loaders", () -> { Class<?> c = new Loader().define(null, isolated); return List.of(new Isolated().get(), ((java.util.function.Supplier<?>) c.getConstructor().newInstance()).get(), c == Isolated.class); });
    failure("cast across loaders", () -> { Isolated i = (Isolated) new Loader().define(null, isolated).getConstructor().newInstance(); });
    failure("twice", () -> { Loader l = new Loader(); l.define(null, isolated); l.define(null, isolated); });
    failure("wrong name", () -> new Loader().define("Other", isolated));
    failure("truncated", () -> new Loader().define(null, Arrays.copyOf(isolated, 40)));
    failure("too new", () -> { byte[] b = isolated.clone(); b[7] = 120; new Loader().define(null, b); });
    value("missing superclass", () -> new Loader().define(null, bytesOf(Child.class)));
    java.net.URL home = Reflection.class.getProtectionDomain().getCodeSource().getLocation();
    value("code source", () -> home + " " + Reflection.class.getResource("Check.class") + " " + Reflection.class.getResource("absent"));
    value("url loader", () -> { try (var l = new java.net.URLClassLoader(new java.net.URL[] {home}, null)) { return l.loadClass("Reflection$Child").getSuperclass().getClassLoader() == l; } });
    value("jdk resource", () -> Object.class.getResource("Object.class") + " " + hex(Object.class.getResourceAsStream("String.class").readNBytes(8)));
    value("services", () -> ServiceLoader.load(java.nio.file.spi.FileSystemProvider.class).stream().map(p -> p.type().getName()).sorted().toList());
    value("modules", () -> List.of(ModuleLayer.boot().findModule("java.xml").isPresent(), Object.class.getModule().isExported("jdk.internal.misc"), Reflection.class.getModule().isNamed()));
    value("unsafe", () -> {
      Field f = sun.misc.Unsafe.class.getDeclaredField("theUnsafe"); f.setAccessible(true);
      sun.misc.Unsafe u = (sun.misc.Unsafe) f.get(null); Object o = u.allocateInstance(Sample.class); Field count = Sample.class.getDeclaredField("count");
      u.putInt(o, u.objectFieldOffset(Sample.class.getDeclaredField("id")), 9);
      long address = u.allocateMemory(16); u.setMemory(address, 16, (byte) -1); u.putShort(address + 1, (short) 2); address = u.reallocateMemory(address, 64);
      return List.of(((Sample<?>) o).id, u.getLong(address), u.getByte(address), u.getLong(u.staticFieldBase(count), u.staticFieldOffset(count)), u.getInt(new byte[] {1, 2, 3, 4}, (long) u.arrayBaseOffset(byte[].class)));
    });
  }
}
