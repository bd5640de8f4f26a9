package vault;

import java.security.MessageDigest;
import java.util.Base64;
import javax.crypto.Cipher;
import javax.crypto.spec.SecretKeySpec;

/** Strings as an obfuscator leaves them: each is encrypted with a key made from the name of the method that uses it. */
public class Vault {
  public static String server() {
    return reveal("j8Ih+SWFixZYVTGS5v/As1rTsQU/nJxLsqMOWKnl/WQ=");
  }

  public static String password() {
    return licensed() ? reveal("nCgBZFHea5uEMkxnBIT6bg==") : null;
  }

  private static native boolean licensed();

  private static String reveal(String hidden) {
    try {
      StackTraceElement caller = new Throwable().getStackTrace()[1];
      byte[] key = MessageDigest.getInstance("SHA-256").digest(caller.getMethodName().getBytes());
      Cipher cipher = Cipher.getInstance("AES");
      cipher.init(Cipher.DECRYPT_MODE, new SecretKeySpec(key, "AES"));
      return new String(cipher.doFinal(Base64.getDecoder().decode(hidden)));
    } catch (java.security.GeneralSecurityException wrongCaller) {
      throw new IllegalStateException("not for you");
    }
  }
}
