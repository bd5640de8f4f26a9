import java.math.BigInteger;
import java.security.*;
import java.security.spec.*;
import java.util.*;
import javax.crypto.*;
import javax.crypto.spec.*;

/** Digests, ciphers, key derivation and signatures. */
public class Crypto extends Check {
  static byte[] bytes(int length) { byte[] b = new byte[length]; new Random(length).nextBytes(b); return b; }
  static SecureRandom seeded() throws Exception { SecureRandom r = SecureRandom.getInstance("SHA1PRNG"); r.setSeed(1); return r; }

  static void cipher(String name, int keyLength, AlgorithmParameterSpec parameters) {
    value(name, () -> {
      Key key = new SecretKeySpec(bytes(keyLength), name.split("[/-]")[0]);
      Cipher encrypt = Cipher.getInstance(name), decrypt = Cipher.getInstance(name);
      encrypt.init(Cipher.ENCRYPT_MODE, key, parameters);
      decrypt.init(Cipher.DECRYPT_MODE, key, parameters);
      byte[] secret = encrypt.doFinal(bytes(45));
      return hex(secret) + Arrays.equals(decrypt.doFinal(secret), bytes(45));
    });
  }

  static void signature(String keyType, int bits, String name) {
    value(name, () -> {
      KeyPairGenerator generator = KeyPairGenerator.getInstance(keyType);
      generator.initialize(bits, seeded());
      KeyPair pair = generator.generateKeyPair();
      Signature s = Signature.getInstance(name);
      s.initSign(pair.getPrivate(), seeded()); s.update(bytes(9));
      byte[] signed = s.sign();
      s.initVerify(KeyFactory.getInstance(keyType).generatePublic(new X509EncodedKeySpec(pair.getPublic().getEncoded()))); s.update(bytes(9));
      return Arrays.hashCode(signed) + " " + s.verify(signed);
    });
  }

  public static void main(String[] args) {
    for (String name : List.of("MD2", "MD5", "SHA-1", "SHA-224", "SHA-256", "SHA-384", "SHA-512", "SHA-512/256", "SHA3-256"))
      value(name, () -> { MessageDigest d = MessageDigest.getInstance(name); for (int n : new int[] {0, 55, 1, 64, 1000}) d.update(d.digest(bytes(n))); d.update(bytes(300), 7, 290); return hex(((MessageDigest) d.clone()).digest()); });
    cipher("AES", 16, null);
    cipher("AES/CBC/PKCS5Padding", 32, new IvParameterSpec(bytes(16)));
    cipher("AES/CTR/NoPadding", 24, new IvParameterSpec(bytes(16)));
    cipher("AES/GCM/NoPadding", 16, new GCMParameterSpec(128, bytes(12)));
    cipher("DES/CFB8/NoPadding", 8, new IvParameterSpec(bytes(8)));
    cipher("DESede/ECB/PKCS5Padding", 24, null);
    cipher("Blowfish", 16, null);
    cipher("RC2", 16, null);
    cipher("RC4", 5, null);
    cipher("ChaCha20-Poly1305", 32, new IvParameterSpec(bytes(12)));
    value("bad padding", () -> { Cipher c = Cipher.getInstance("AES"); c.init(Cipher.DECRYPT_MODE, new SecretKeySpec(bytes(16), "AES")); return c.doFinal(bytes(32)); });
    value("unknown", () -> Cipher.getInstance("Nope"));
    value("hmac", () -> { Mac mac = Mac.getInstance("HmacSHA512"); mac.init(new SecretKeySpec(bytes(9), "HmacSHA512")); return hex(mac.doFinal(bytes(200))); });
    value("pbkdf2", () -> hex(SecretKeyFactory.getInstance("PBKDF2WithHmacSHA256").generateSecret(new PBEKeySpec("pw".toCharArray(), bytes(8), 2000, 256)).getEncoded()));
    value("pbe", () -> { Cipher c = Cipher.getInstance("PBEWithMD5AndDES"); c.init(Cipher.ENCRYPT_MODE, SecretKeyFactory.getInstance("PBEWithMD5AndDES").generateSecret(new PBEKeySpec("pw".toCharArray())), new PBEParameterSpec(bytes(8), 20)); return hex(c.doFinal(bytes(5))); });
    value("seeded key", () -> { KeyGenerator g = KeyGenerator.getInstance("AES"); g.init(128, seeded()); return hex(g.generateKey().getEncoded()); });
    signature("RSA", 1024, "SHA256withRSA");
    signature("EC", 256, "SHA256withECDSA");
    signature("Ed25519", 255, "Ed25519");
    for (String name : List.of("NativePRNG", "DRBG", "SHA1PRNG")) value(name, () -> { SecureRandom r = SecureRandom.getInstance(name); return r.nextLong() != r.nextLong() && r.generateSeed(4).length == 4; });
    value("strong", () -> new BigInteger(64, SecureRandom.getInstanceStrong()).bitLength() <= 64);
    value("providers", () -> Arrays.stream(Security.getProviders()).map(Provider::getName).toList());
    value("key store", () -> { KeyStore store = KeyStore.getInstance("JCEKS"); store.load(null, null); return store.size(); });
  }
}
