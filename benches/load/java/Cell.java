/** What a session's VM remembers from call to call. */
public class Cell {
    static String kept = "none";

    static String swap(String next) {
        String last = kept;
        kept = next;
        return last + " " + next;
    }
}
