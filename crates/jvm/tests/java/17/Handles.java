import static java.lang.invoke.MethodHandles.*;
import static java.lang.invoke.MethodType.methodType;

import java.lang.invoke.*;
import java.nio.*;
import java.util.*;
import java.util.function.*;

/** Method handles, var handles, call sites and hidden classes. */
public class Handles extends Check {
  static long counter;
  volatile int state;
  byte small;
  double ratio;
  String name = "n";
  static class Lazy { static { System.out.println("Lazy initialised"); } static int value = 3; static int twice(int n) { return 2 * n; } }
  public static class Secret implements IntSupplier { public int getAsInt() { IntSupplier inner = () -> 5; return counter >= 0 ? 7 : inner.getAsInt(); } }

  static String join(int a, long b, double c, String d) { return a + " " + b + " " + c + " " + d; }
  static int fail(int n) { throw new IllegalArgumentException("n=" + n); }
  static int add(int a, int b) { return a + b; }
  static String caller() { return new Throwable().getStackTrace()[1].getMethodName(); }
  @Override public String toString() { return "handles"; }

  public static void main(String[] args) throws Throwable {
    Lookup lookup = lookup();
    MethodHandle join = lookup.findStatic(Handles.class, "join", methodType(String.class, int.class, long.class, double.class, String.class));
    MethodHandle add = lookup.findStatic(Handles.class, "add", methodType(int.class, int.class, int.class));
    MethodHandle fail = lookup.findStatic(Handles.class, "fail", methodType(int.class, int.class));
    value("exact", () -> (String) join.invokeExact(1, 2L, 3.0, "4"));
    value("converted", () -> join.invoke('a', 2, 3f, (Object) "4") + "" + join.invokeWithArguments(1, 2, 3, null));
    value("wrong type", () -> (Object) join.invokeExact(1));
    value("hot", () -> { int sum = 0; MethodHandle inc = insertArguments(add, 0, 1); for (int i = 0; i < 1000; i++) sum = (int) inc.invokeExact(sum); return sum; });
    value("virtual", () -> lookup.findVirtual(Object.class, "toString", methodType(String.class)).invoke(new Handles()));
    value("interface", () -> lookup.findVirtual(List.class, "size", methodType(int.class)).invoke(List.of(1, 2)) + "" + lookup.findVirtual(List.class, "toString", methodType(String.class)).invoke(List.of()));
    value("default through class", () -> ((java.util.stream.Stream<?>) lookup.findVirtual(ArrayList.class, "stream", methodType(java.util.stream.Stream.class)).invoke(new ArrayList<>())).count());
    value("special", () -> ((String) lookup.findSpecial(Object.class, "toString", methodType(String.class), Handles.class).invoke(new Handles())).startsWith("Handles@"));
    value("constructor", () -> lookup.findConstructor(StringBuilder.class, methodType(void.class, String.class)).invoke("sb"));
    value("array clone", () -> lookup.findVirtual(int[].class, "clone", methodType(Object.class)).invoke(new int[] {1}));
    failure("null receiver", () -> lookup.findVirtual(String.class, "length", methodType(int.class)).invoke(null));
    failure("absent", () -> lookup.findStatic(Handles.class, "nope", methodType(void.class)));
    failure("not static", () -> lookup.findStatic(Handles.class, "toString", methodType(String.class)));
    failure("private", () -> lookup.findGetter(ArrayList.class, "size", int.class));
    value("fields", () -> { Handles h = new Handles(); lookup.findSetter(Handles.class, "ratio", double.class).invoke(h, 2); lookup.findStaticSetter(Handles.class, "counter", long.class).invoke(5); return h.ratio + " " + lookup.unreflectGetter(Handles.class.getDeclaredField("counter")).invoke(); });
    MethodHandle twice = lookup.findStatic(Lazy.class, "twice", methodType(int.class, int.class));
    value("looked up", () -> twice);
    value("initialises", () -> twice.invoke(4));
    value("combinators", () -> List.of(
        filterReturnValue(add, twice).invoke(1, 2), foldArguments(add, twice).invoke(5), permuteArguments(add, methodType(int.class, int.class), 0, 0).invoke(4),
        guardWithTest(constant(boolean.class, false), fail, twice).invoke(6), catchException(fail, RuntimeException.class, dropArguments(twice, 0, RuntimeException.class)).invoke(8),
        add.asSpreader(int[].class, 2).invoke(new int[] {1, 2}), countedLoop(constant(int.class, 5), constant(int.class, 0), add).invoke(),
        tableSwitch(fail, twice, identity(int.class)).invoke(1), arrayElementGetter(long[].class).invoke(new long[] {9}, 0), exactInvoker(add.type()).invoke(add, 1, 1)));
    value("finally", () -> tryFinally(fail, dropArguments(identity(int.class), 0, Throwable.class)).invoke(1));
    value("varargs", () -> lookup.findStatic(String.class, "format", methodType(String.class, String.class, Object[].class)).invoke("%d-%s", 1, "x"));
    value("hidden frames", () -> lookup.findStatic(Handles.class, "caller", methodType(String.class)).invoke());
    value("caller sensitive", () -> lookup.findStatic(Class.class, "forName", methodType(Class.class, String.class)).invoke("Check"));
    value("reveal", () -> lookup.revealDirect(join) + " " + reflectAs(java.lang.reflect.Method.class, add));
    value("call site", () -> { MutableCallSite site = new MutableCallSite(twice); MethodHandle call = site.dynamicInvoker(); int before = (int) call.invokeExact(3); site.setTarget(identity(int.class)); return before + " " + (int) call.invokeExact(3); });
    value("switch point", () -> { SwitchPoint point = new SwitchPoint(); MethodHandle h = point.guardWithTest(twice, fail); h.invoke(1); SwitchPoint.invalidateAll(new SwitchPoint[] {point}); return h.invoke(2); });
    value("metafactory", () -> ((IntBinaryOperator) LambdaMetafactory.metafactory(lookup, "applyAsInt", methodType(IntBinaryOperator.class), add.type(), add, add.type()).getTarget().invoke()).applyAsInt(2, 3));
    value("concat factory", () -> StringConcatFactory.makeConcatWithConstants(lookup, "c", join.type(), "\1+\1\2\1\1", "k").getTarget().invoke(1, 2L, 3.0, "s"));
    value("as interface", () -> MethodHandleProxies.asInterfaceInstance(IntUnaryOperator.class, twice).applyAsInt(21));
    value("var handles", () -> {
      Handles h = new Handles(); VarHandle state = lookup.findVarHandle(Handles.class, "state", int.class), small = lookup.findVarHandle(Handles.class, "small", byte.class);
      VarHandle ratio = lookup.findVarHandle(Handles.class, "ratio", double.class), name = lookup.findVarHandle(Handles.class, "name", String.class);
      return List.of(state.compareAndSet(h, 0, 4), state.getAndAdd(h, 2), state.getAndBitwiseOr(h, 9), h.state, small.getAndAdd(h, (byte) -3), h.small, ratio.getAndAdd(h, 1.5), h.ratio,
          name.compareAndExchange(h, "n", "m"), h.name, lookup.findStaticVarHandle(Handles.class, "counter", long.class).getAndSet(8L), state.toMethodHandle(VarHandle.AccessMode.GET).invoke(h));
    });
    value("views", () -> { byte[] b = new byte[10]; byteArrayViewVarHandle(long[].class, ByteOrder.BIG_ENDIAN).set(b, 1, 0x0102030405060708L); return hex(b) + byteBufferViewVarHandle(int[].class, ByteOrder.LITTLE_ENDIAN).get(ByteBuffer.wrap(b), 2); });
    run("view bounds", () -> byteArrayViewVarHandle(int[].class, ByteOrder.BIG_ENDIAN).set(new byte[5], 2, 1));
    failure("element type", () -> arrayElementVarHandle(Object[].class).set(new String[1], 0, 1));
    value("hidden class", () -> {
      Lookup hidden = lookup.defineHiddenClassWithClassData(Reflection.bytesOf(Secret.class), "data", true, Lookup.ClassOption.NESTMATE);
      Class<?> c = hidden.lookupClass();
      return Arrays.asList(((IntSupplier) c.getConstructor().newInstance()).getAsInt(), c.getName().replaceAll("0x\\w+", ""), c.getNestHost(), classData(hidden, "_", String.class));
    });
  }
}
