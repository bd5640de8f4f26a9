import java.lang.invoke.*;
import java.util.*;
import java.util.function.*;

/** Ways to hide a string that a person might write. Each method's strings start with its name. */
public class Shapes {
  static final Shapes INSTANCE = new Shapes(1);
  static final String PLAIN = "not hidden";
  static String field = down("gjfme");
  static String[][] grid = {{down("hsje1")}, {null, down("hsje2")}};
  static List<String> list = List.of(down("mjtu"));
  static Map<String, Set<String>> map = Map.of(down("lfz"), Set.of(down("wbmvf")));
  static boolean flag;
  static int calls;
  final int shift;

  Shapes(int shift) {
    this.shift = shift;
  }

  static String down(String hidden) {
    return down(hidden, 1);
  }

  static String down(String hidden, int by) {
    char[] units = hidden.toCharArray();
    for (int index = 0; index < units.length; index++) units[index] -= by;
    return new String(units);
  }

  String own(String hidden) {
    return down(hidden, shift);
  }

  String stateless(String hidden) {
    return down(hidden);
  }

  static Object untyped(String hidden) {
    return down(hidden);
  }

  static String fromBytes(byte[] hidden, char by, boolean reversed) {
    StringBuilder text = new StringBuilder();
    for (byte unit : hidden) text.append((char) (unit - by));
    return (reversed ? text.reverse() : text).toString();
  }

  static void use(Object text) {}

  void local(int ignored) {
    String hidden = "nqecn";
    int key = 7;
    for (int turn = 0; turn < ignored; turn++) use(turn);
    key = key % 4 - 1;
    use(down(hidden, key));
  }

  void choice(boolean which) {
    use(down(which ? "dipjdf1" : "dipjdf2"));
    use(down(flag ? "dipjdf3" : "dipjdf4"));
  }

  void loop() {
    char[] units = {'m', 'o', 'l', 's'};
    int previous = 1;
    for (int index = 0; index < units.length; ) {
      int next = index == 0 ? 0 : 3;
      units[index++] ^= previous;
      previous = next;
    }
    use(new String(units));
  }

  void each() {
    String[] all = {"fbdi1", "gcej3"};
    for (int index = 0; index < all.length; index++) use(down(all[index], index + 1));
  }

  void changed() {
    byte[] units = {'d', 'i', 'b', 'o', 'h', 'f', 0};
    units[6] = 'e';
    use(fromBytes(units, (char) 1, false));
    units[0] = 0;
  }

  void base64() {
    use(new String(Base64.getDecoder().decode("YmFzZTY0")));
  }

  void builder() {
    StringBuilder text = new StringBuilder();
    text.append('r').append("edl");
    text.append("iub");
    use(text.reverse().toString());
  }

  void instance() {
    use(INSTANCE.own("jotubodf1"));
    use(new Shapes(2).own("kpuvcpeg3"));
    use(stateless("jotubodf3"));
  }

  void anonymous() {
    use(new Object() {
      public String toString() {
        int bits = 0x6e61;
        return (char) (bits & 0xff) + "" + (char) (bits >> 8) + "onymous";
      }
    }.toString());
  }

  void cast() {
    use(((String) untyped("dbtu1")).length());
    use(untyped("dbtu2"));
  }

  void handle() throws Throwable {
    MethodType type = MethodType.methodType(String.class, String.class);
    use((String) MethodHandles.lookup().findStatic(Shapes.class, "down", type).invokeExact("iboemf"));
  }

  void function() {
    Function<String, String> reveal = Shapes::down;
    String text = reveal.apply("gvodujpo");
    use(text);
  }

  void handler() {
    String hidden = "iboemfs";
    try {
      use(this);
    } catch (RuntimeException failure) {
      use("failed: " + down(hidden));
    }
  }

  void keyed() {
    calls = 1;
    use(down("lfzfe1", calls));
    calls = 2;
    use(down("mg{gf3", calls));
    Keys.select(1);
    use(Keys.reveal("lfzfe3"));
  }

  void filled() {
    StringBuilder text = new StringBuilder();
    Keys.fill(text, "gjmmfe");
    use(text.toString());
  }

  static class Keys {
    static int selected;

    static void select(int key) {
      selected = key;
    }

    static String reveal(String hidden) {
      return down(hidden, selected);
    }

    static void fill(StringBuilder text, String hidden) {
      text.append(down(hidden));
    }
  }

  void flattened() {
    int state = 0, key = 0;
    while (true) {
      switch (state) {
        case 0 -> { key = 5; state = 20; }
        case 20 -> { key -= 4; state = 7; }
        default -> { use(down("gmbuufofe", key)); return; }
      }
    }
  }
}
