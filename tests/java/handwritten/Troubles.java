/** Sites that give no string, between two that do. */
public class Troubles {
  static String first() {
    return Shapes.down("gjstu");
  }

  static String parameter(String hidden) {
    return Shapes.down(hidden);
  }

  static String clock() {
    return Shapes.down("abc", (int) System.nanoTime());
  }

  static String unbounded(int rounds) {
    int key = 0;
    for (int round = 0; round < rounds; round++) key++;
    return Shapes.down("abc", key);
  }

  static String throwing() {
    return fail(1);
  }

  static String spinning() {
    return fail(2);
  }

  static String exiting() {
    return fail(3);
  }

  static String guarded() {
    return Shapes.down("hvbsefe", key());
  }

  static String doomed() {
    return Doomed.reveal("x");
  }

  static String last() {
    return Shapes.down("mbtu");
  }

  static native int key();

  static String fail(int how) {
    while (how == 2) Shapes.calls++;
    if (how == 3) System.exit(1);
    throw new IllegalStateException("tampered");
  }
}

class Doomed {
  static int key = 1 / Shapes.grid[0].length / (Shapes.grid.length - 2);

  static String reveal(String hidden) {
    return hidden;
  }
}
