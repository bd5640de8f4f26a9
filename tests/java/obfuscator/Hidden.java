import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.invoke.*;
import java.nio.ByteBuffer;
import java.util.*;
import javax.crypto.Cipher;
import javax.crypto.spec.SecretKeySpec;

/** The decryptors that the obfuscator adds to a jar. */
public class Hidden {
  static final String SEPARATOR = "\u0001";
  private static Properties resource;
  private final char[] hidden;
  private final int key;

  public Hidden(char[] hidden, int key) {
    this.hidden = hidden;
    this.key = key;
  }

  @Override
  public String toString() {
    return xor(new String(hidden), key);
  }

  public static String xor(String text, int key) {
    char[] units = text.toCharArray();
    for (int index = 0; index < units.length; index++) {
      key = key * 1103515245 + 12345;
      units[index] ^= key >>> 16;
    }
    return new String(units);
  }

  public static String caller(String hidden) {
    StackTraceElement caller = Thread.currentThread().getStackTrace()[2];
    return xor(hidden, caller.getClassName().concat(caller.getMethodName()).hashCode());
  }

  public static String walker(String hidden) {
    StackWalker walker = StackWalker.getInstance(StackWalker.Option.RETAIN_CLASS_REFERENCE);
    String method = walker.walk(frames -> frames.skip(1).findFirst()).orElseThrow().getMethodName();
    return xor(hidden, walker.getCallerClass().getName().concat(method).hashCode());
  }

  private static Cipher cipher(String algorithm, int mode, long secret) throws Exception {
    ByteBuffer key = ByteBuffer.allocate(algorithm.equalsIgnoreCase("aes") ? 16 : 8).putLong(secret);
    Cipher cipher = Cipher.getInstance(algorithm);
    cipher.init(mode, new SecretKeySpec(key.array(), algorithm));
    return cipher;
  }

  static String encrypt(String algorithm, String text, long secret) throws Exception {
    byte[] hidden = cipher(algorithm, Cipher.ENCRYPT_MODE, secret).doFinal(text.getBytes(UTF_8));
    return Base64.getEncoder().encodeToString(hidden);
  }

  public static String aes(String hidden, long secret) throws Exception {
    return new String(cipher("AES", Cipher.DECRYPT_MODE, secret).doFinal(Base64.getDecoder().decode(hidden)), UTF_8);
  }

  public static String des(String hidden, long secret) throws Exception {
    return new String(cipher("DES", Cipher.DECRYPT_MODE, secret).doFinal(Base64.getDecoder().decode(hidden)), UTF_8);
  }

  public static String[] table(String hidden, int key) {
    return xor(hidden, key).split(SEPARATOR, -1);
  }

  public static CallSite link(MethodHandles.Lookup caller, String name, MethodType type, String hidden)
      throws Exception {
    MethodType own = MethodType.methodType(String.class, String.class, Class.class, int.class);
    MethodHandle reveal = MethodHandles.lookup().findStatic(Hidden.class, "linked", own);
    return new ConstantCallSite(MethodHandles.insertArguments(reveal, 0, hidden, caller.lookupClass()).asType(type));
  }

  private static String linked(String hidden, Class<?> caller, int key) {
    return xor(hidden, key ^ caller.getName().hashCode());
  }

  public static String constant(MethodHandles.Lookup caller, String name, Class<?> type, String hidden) {
    return xor(hidden, caller.lookupClass().getName().hashCode());
  }

  /** Reads its own jar, which it finds by its code source. */
  public static String resource(int number) throws Exception {
    if (resource == null) {
      java.net.URI location = Hidden.class.getProtectionDomain().getCodeSource().getLocation().toURI();
      try (java.util.zip.ZipFile jar = new java.util.zip.ZipFile(new java.io.File(location))) {
        resource = new Properties();
        resource.load(jar.getInputStream(jar.getEntry("hidden.properties")));
      }
    }
    return aes(resource.getProperty(Integer.toString(number)), number);
  }
}
