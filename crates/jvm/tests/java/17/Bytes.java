import java.io.*;
import java.nio.*;
import java.nio.channels.*;
import java.nio.file.*;
import java.util.*;
import java.util.function.*;
import java.util.zip.*;

/** Serialization, compression, buffers, and reading the class path as files. */
public class Bytes extends Check {
  static class Parent { int notSerialized = 5; }
  static class Item extends Parent implements Serializable { String name = "item"; long[] values = {1, 2}; transient int cache = 3; Item self = this; static { } }
  record Pair(String left, Thread.State right) implements Serializable {}

  static byte[] write(Object object) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ObjectOutputStream out = new ObjectOutputStream(bytes)) { out.writeObject(object); }
    return bytes.toByteArray();
  }
  @SuppressWarnings("unchecked")
  static <T> T copy(T object) throws Exception { return (T) new ObjectInputStream(new ByteArrayInputStream(write(object))).readObject(); }

  public static void main(String[] args) throws Exception {
    value("stream", () -> hex(write(new Item())));
    value("round trip", () -> { Item i = copy(new Item()); return List.of(i.name, i.cache, i.notSerialized, i.self == i); });
    value("graph", () -> copy(new TreeMap<>(Map.of("a", List.of(new Pair("l", Thread.State.NEW)), "b", new java.math.BigDecimal("1.50"), "c", java.time.LocalDate.EPOCH))));
    value("lambda", () -> { int base = 4; return copy((IntUnaryOperator & Serializable) n -> n + base).applyAsInt(1); });
    value("not serializable", () -> write(new Parent()));

    StringBuilder words = new StringBuilder();
    new Random(5).ints(20_000, 0, 300).forEach(n -> words.append(Integer.toString(n * n, 36)).append(' '));
    byte[] text = words.toString().getBytes();
    for (int level : new int[] {0, 1, -1, 9}) value("deflate " + level, () -> {
      Deflater d = new Deflater(); d.setLevel(level); ByteArrayOutputStream packed = new ByteArrayOutputStream();
      try (OutputStream out = new DeflaterOutputStream(packed, d)) { out.write(text); }
      return List.of(level == 0 ? 0 : Arrays.hashCode(packed.toByteArray()), d.getAdler(), Arrays.equals(text, new InflaterInputStream(new ByteArrayInputStream(packed.toByteArray())).readAllBytes()));
    });
    value("gzip", () -> { ByteArrayOutputStream b = new ByteArrayOutputStream(); try (var out = new GZIPOutputStream(b, true)) { out.write(text, 0, 40); out.flush(); out.write(7); } return hex(b.toByteArray()) + new GZIPInputStream(new ByteArrayInputStream(b.toByteArray())).readAllBytes().length; });
    value("dictionary", () -> {
      Deflater d = new Deflater(); d.setDictionary(text, 0, 99); d.setInput(text, 0, 50); d.finish(); ByteBuffer packed = ByteBuffer.allocateDirect(99); d.deflate(packed);
      Inflater i = new Inflater(); i.setInput(packed.flip()); byte[] out = new byte[99];
      List<Object> steps = new ArrayList<>(List.of(packed.limit(), i.inflate(out), i.needsDictionary(), i.getAdler()));
      i.setDictionary(text, 0, 99); steps.add(i.inflate(out)); steps.add(i.finished());
      return steps;
    });
    value("corrupt", () -> { Inflater i = new Inflater(); i.setInput(text); return i.inflate(new byte[9]); });
    value("checksums", () -> { List<Long> sums = new ArrayList<>(); for (Checksum c : List.of(new CRC32(), new Adler32(), new CRC32C())) { c.update(text); c.update(9); c.update(ByteBuffer.allocateDirect(5)); sums.add(c.getValue()); } return sums; });
    value("zip", () -> { ByteArrayOutputStream b = new ByteArrayOutputStream(); try (var out = new ZipOutputStream(b)) { out.putNextEntry(new ZipEntry("a/b")); out.write(text); } var in = new ZipInputStream(new ByteArrayInputStream(b.toByteArray())); return in.getNextEntry() + " " + in.readAllBytes().length; });
    value("unclosed streams", () -> { for (int i = 0; i < 3000; i++) new Inflater().setInput(text); return "fine"; });

    value("buffers", () -> { ByteBuffer b = ByteBuffer.allocateDirect(64); b.putLong(-2).putShort((short) -3).order(ByteOrder.LITTLE_ENDIAN).putDouble(0.5).order(ByteOrder.BIG_ENDIAN).asIntBuffer().put(new int[] {1, 2, 3, 4}); byte[] all = new byte[40]; b.get(0, all); return hex(all) + b.getShort(8) + b.get(7) + b.getChar(8) % 9; });
    Path folder = Path.of(Bytes.class.getProtectionDomain().getCodeSource().getLocation().toURI()), file = folder.resolve("Check.class");
    value("files", () -> List.of(Files.size(file), Files.isDirectory(folder), Files.isRegularFile(file), Files.isReadable(file), Files.exists(folder.resolve("none")), Arrays.hashCode(Files.readAllBytes(file)), file.toRealPath()));
    value("listing", () -> { try (var names = Files.walk(folder)) { return names.count() + " " + folder.toFile().list().length; } });
    value("absent", () -> Files.readString(folder.resolve("none")));
    value("absent stream", () -> new FileInputStream(folder + "/none"));
    value("directory stream", () -> new FileInputStream(folder.toFile()));
    value("input stream", () -> { try (var in = new FileInputStream(file.toFile())) { return List.of(in.read(), in.skip(5), in.available(), in.readAllBytes().length, in.read()); } });
    value("random access", () -> { try (var in = new RandomAccessFile(file.toFile(), "r")) { in.seek(6); return List.of(in.readShort(), in.getFilePointer(), in.length()); } });
    value("channel", () -> { try (var c = FileChannel.open(file)) { ByteBuffer b = ByteBuffer.allocate(4); c.position(4).read(b); var out = new ByteArrayOutputStream(); c.transferTo(0, 9, Channels.newChannel(out)); return List.of(b.getInt(0), c.map(FileChannel.MapMode.READ_ONLY, 1, 8).getLong(), c.position(), out.size()); } });
    value("closed", () -> { var in = new FileInputStream(file.toFile()); in.close(); return in.read(); });
    value("jrt", () -> Files.size(FileSystems.getFileSystem(java.net.URI.create("jrt:/")).getPath("/modules/java.base/java/lang/Object.class")));
  }
}
