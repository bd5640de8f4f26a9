import java.lang.classfile.*;
import java.lang.foreign.*;
import java.util.*;
import java.util.stream.*;

/** What releases 22 to 25 added: scoped values, gatherers, memory segments and the class-file API. */
public class Java25 extends Check {
  static final ScopedValue<String> USER = ScopedValue.newInstance();
  static class Early extends ArrayList<String> { final int size; Early(int n) { size = n * 2; super(n); } }

  public static void main(String[] args) {
    value("scoped values", () -> ScopedValue.where(USER, "a").call(() -> USER.get() + ScopedValue.where(USER, "b").call(USER::get) + USER.get()) + USER.isBound());
    value("gatherers", () -> Stream.of(1, 2, 3, 4, 5).gather(Gatherers.windowSliding(3)).toList());
    value("early fields", () -> new Early(3).size);
    value("segments", () -> { try (Arena arena = Arena.ofConfined()) { MemorySegment s = arena.allocateFrom("text"); s.set(ValueLayout.JAVA_BYTE, 0, (byte) 'n'); return s.getString(0) + s.byteSize(); } });
    value("class files", () -> ClassFile.of().parse(Reflection.bytesOf(Early.class)).methods().size());
    value("key derivation", () -> hex(javax.crypto.KDF.getInstance("HKDF-SHA256").deriveData(javax.crypto.spec.HKDFParameterSpec.ofExtract().addIKM(new byte[9]).thenExpand(null, 16))));
  }
}
