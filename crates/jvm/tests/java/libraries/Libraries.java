import com.google.common.base.*;
import com.google.common.cache.*;
import com.google.common.collect.*;
import com.google.common.eventbus.*;
import com.google.common.hash.*;
import com.google.common.util.concurrent.*;
import com.google.gson.*;
import com.google.gson.annotations.SerializedName;
import com.google.gson.reflect.TypeToken;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.commons.codec.binary.*;
import org.apache.commons.codec.digest.*;
import org.apache.commons.codec.language.*;

/** Commons Codec, Guava and Gson, from their jars. */
public class Libraries extends Check {
  static class Order {
    @SerializedName("n") int number; List<Double> prices; Map<String, Thread.State> states; Order next;
    Order(int unused) {}
  }
  public static class Listener { final List<Object> heard = new ArrayList<>(); @Subscribe public void on(String event) { heard.add(event); } }

  public static void main(String[] args) {
    byte[] text = "The quick brown fox".getBytes(StandardCharsets.UTF_8);
    value("encodings", () -> new Base32().encodeAsString(text) + Hex.encodeHexString(text) + new org.apache.commons.codec.net.QuotedPrintableCodec().encode("a=\u00e9"));
    value("digests", () -> List.of(DigestUtils.sha3_512Hex(text), Md5Crypt.md5Crypt(text.clone(), "$1$salt"), Crypt.crypt("pw", "$6$rounds=1000$salt"), UnixCrypt.crypt("pw", "ab"), MurmurHash3.hash32x86(text)));
    value("phonetics", () -> new DoubleMetaphone().encode("Thompson") + new DaitchMokotoffSoundex().soundex("Moskowitz") + new org.apache.commons.codec.language.bm.BeiderMorseEncoder().encode("Renault"));
    value("bad hex", () -> Hex.decodeHex("xy"));
    value("package", () -> Hex.class.getPackage().getImplementationVersion() + " " + Hex.class.getProtectionDomain().getCodeSource().getLocation());

    value("collections", () -> List.of(ImmutableSortedMultiset.of(3, 1, 3), Sets.powerSet(ImmutableSet.of(1, 2, 3)).size(), Multimaps.index(List.of("a", "bb", "c"), String::length), TreeRangeSet.create(List.of(Range.closed(1, 5), Range.open(4, 9)))));
    value("strings", () -> Splitter.on(',').trimResults().withKeyValueSeparator('=').split("a=1, b=2") + CaseFormat.LOWER_CAMEL.to(CaseFormat.UPPER_UNDERSCORE, "someName") + com.google.common.net.InternetDomainName.from("a.b.co.uk").topPrivateDomain());
    value("hashing", () -> { BloomFilter<Integer> filter = BloomFilter.create(Funnels.integerFunnel(), 99); filter.put(1); return List.of(Hashing.farmHashFingerprint64().hashBytes(text), Hashing.sipHash24().hashBytes(text), filter.mightContain(1), com.google.common.primitives.UnsignedBytes.lexicographicalComparator().compare(text, new byte[19])); });
    value("cache", () -> { LoadingCache<Integer, Integer> cache = CacheBuilder.newBuilder().maximumSize(5).recordStats().build(CacheLoader.from(n -> n * n)); for (int i = 0; i < 50; i++) cache.get(i * i % 11); return cache.stats().hitCount(); });
    value("events", () -> { EventBus bus = new EventBus(); Listener l = new Listener(); bus.register(l); bus.post("hello"); return l.heard; });
    value("futures", () -> { ListeningExecutorService pool = MoreExecutors.listeningDecorator(java.util.concurrent.Executors.newCachedThreadPool()); try { return Futures.allAsList(pool.submit(() -> 1), pool.submit(() -> 2)).get(); } finally { pool.shutdown(); } });
    value("types", () -> new com.google.common.reflect.TypeToken<HashMap<String, int[]>>() {}.getSupertype(Map.class));
    value("jar listing", () -> com.google.common.reflect.ClassPath.from(Libraries.class.getClassLoader()).getTopLevelClasses("com.google.gson.stream").size());

    Gson gson = new GsonBuilder().serializeNulls().create();
    value("json", () -> gson.toJson(gson.<List<Order>>fromJson("[{n: 1, prices: [1.5, 2e3], states: {a: NEW}, next: {n: -2}}]", new TypeToken<List<Order>>() {}.getType())));
    value("bad json", () -> JsonParser.parseString("{\"a\": [1,"));
  }
}
