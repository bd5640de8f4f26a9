import java.math.*;
import java.nio.charset.*;
import java.text.*;
import java.time.*;
import java.time.format.*;
import java.util.*;
import java.util.regex.*;
import java.util.stream.*;

/** Strings, formatting, big numbers, time and collections. */
public class Text extends Check {
  public static void main(String[] args) {
    String mixed = "Stra\u00dfe \u0130\u03a3 \ud83d\ude00 \ud800";
    value("case", () -> (mixed.toUpperCase() + mixed.toLowerCase(new Locale("tr"))).codePoints().sum());
    for (String name : List.of("UTF-8", "UTF-16", "UTF-32LE", "ISO-8859-1", "US-ASCII", "windows-1251", "Shift_JIS", "GBK", "IBM037", "EUC-KR"))
      value(name, () -> { byte[] b = (mixed + "\u4e2d\u0416").getBytes(name); return hex(b) + new String(b, name).hashCode(); });
    value("malformed", () -> StandardCharsets.UTF_8.newDecoder().decode(java.nio.ByteBuffer.wrap(new byte[] {(byte) 0xC3, 0x28})));
    value("names", () -> Character.getName(0x1F600) + Character.UnicodeScript.of('\u0416') + Normalizer.normalize("\u212b\ufb01", Normalizer.Form.NFKD).chars().boxed().toList());
    value("builder", () -> new StringBuilder().append(Long.MIN_VALUE).append(-0).append(Integer.MIN_VALUE).append('\u00ff').append('\u0100').append(10).insert(3, 1.5f).reverse().toString().hashCode());
    value("format", () -> String.format("%,d|%08.3f|%e|%#x|%-5s|%b|%c|%tF|%a", 1234567, Math.PI, 1e-7, 255, "ab", null, 'z', LocalDate.of(2020, 2, 29), 0.1));
    value("locales", () -> (String.format(Locale.GERMANY, "%,.2f", 1234.5) + NumberFormat.getCurrencyInstance(Locale.JAPAN).format(99) + Locale.FRANCE.getDisplayCountry()).chars().boxed().toList());
    value("text formats", () -> MessageFormat.format("{0,number,percent} {1,choice,0#none|1<many}", 0.25, 3) + new DecimalFormat("0.00E0").format(12345) + Currency.getInstance("CHF").getNumericCode());
    value("collation", () -> Stream.of("b", "A", "a", "B").sorted(Collator.getInstance()).toList());
    value("words", () -> { BreakIterator words = BreakIterator.getWordInstance(); words.setText("One, two three."); return words.next(3); });
    value("doubles", () -> List.of(Double.MIN_VALUE, 1e23, 0.1f + 0.2f, Double.parseDouble("2.2250738585072012e-308"), Float.parseFloat("0x1.8p1"), Math.round(-2.5), Math.rint(2.5)));
    value("regex", () -> Pattern.compile("(?<user>\\p{L}+)@(?=\\w)(\\w+)", Pattern.CASE_INSENSITIVE).matcher("a@b, Cd@ef").replaceAll(m -> m.group(2) + ":" + m.group(1)));
    value("scanner", () -> { Scanner s = new Scanner("12 3.5 word"); return s.nextInt() + s.nextDouble() + s.next(); });
    value("big integers", () -> { BigInteger p = BigInteger.probablePrime(256, new Random(1)), n = p.pow(40); return List.of(p, n.sqrt().equals(p.pow(20)), n.mod(p.nextProbablePrime()), BigInteger.TEN.modInverse(p), p.modPow(p, n.shiftRight(9000)).bitCount(), n.toString(36).hashCode()); });
    value("big decimals", () -> new BigDecimal("2").sqrt(new MathContext(50)).divide(new BigDecimal("0.3"), 40, RoundingMode.HALF_EVEN));
    value("time", () -> { ZonedDateTime t = ZonedDateTime.of(2021, 3, 28, 1, 30, 0, 0, ZoneId.of("Europe/Paris")).plusHours(1); return t + t.format(DateTimeFormatter.ofPattern(" EEEE MMMM d zzz")) + Duration.between(Instant.EPOCH, t); });
    value("dates", () -> { SimpleDateFormat f = new SimpleDateFormat("yyyy-MM-dd HH:mm z"); f.setTimeZone(TimeZone.getTimeZone("Asia/Tokyo")); return f.format(new Date(1L << 40)) + f.parse("2001-02-03 04:05 GMT").getTime(); });
    value("calendars", () -> java.time.chrono.HijrahDate.from(LocalDate.of(2020, 1, 1)) + " " + java.time.chrono.JapaneseDate.of(2019, 5, 1));
    value("clock", () -> Math.abs(Instant.now().toEpochMilli() - System.currentTimeMillis()) < 1000 && LocalDate.now().getYear() > 2020);
    value("random", () -> List.of(new Random(7).nextGaussian(), new SplittableRandom(7).nextLong(), java.util.random.RandomGeneratorFactory.of("L64X128MixRandom").create(7).nextInt(), UUID.randomUUID().version(), UUID.nameUUIDFromBytes(new byte[3])));
    value("sorting", () -> { int[] a = new Random(3).ints(5000).toArray(); double[] d = new Random(3).doubles(999).toArray(); Arrays.sort(a); Arrays.parallelSort(d); return Arrays.hashCode(a) + " " + Arrays.hashCode(d) + " " + Arrays.mismatch(a, Arrays.copyOf(a, 77)); });
    value("collections", () -> { Map<String, Integer> m = new HashMap<>(); for (int i = 0; i < 200; i++) m.merge(Integer.toString(i * i % 97, 7), i, Integer::sum); return List.of(m.toString().hashCode(), new TreeMap<>(m).headMap("11"), new PriorityQueue<>(m.values()).peek(), BitSet.valueOf(new long[] {77})); });
    value("streams", () -> Stream.iterate(1, n -> n * 3 % 101).limit(100).flatMap(n -> Stream.of(n, -n)).collect(Collectors.partitioningBy(n -> n > 50, Collectors.summarizingInt(n -> n))));
    value("uris", () -> java.net.URI.create("http://a/b/c/../d?q#f").normalize() + java.net.URLEncoder.encode("a b&\u00e9", "UTF-8") + java.net.IDN.toASCII("b\u00fccher.example") + java.net.InetAddress.getByName("10.0.0.1"));
    value("xml", () -> { var doc = javax.xml.parsers.DocumentBuilderFactory.newInstance().newDocumentBuilder().parse(new org.xml.sax.InputSource(new java.io.StringReader("<a><b k='1'>x</b><b k='2'>y</b></a>"))); return javax.xml.xpath.XPathFactory.newInstance().newXPath().evaluate("//b[@k=2]", doc); });
    value("logging", () -> { var logger = java.util.logging.Logger.getLogger("t"); logger.info("to stderr"); return logger.getParent().getLevel(); });
    value("beans", () -> java.beans.Introspector.getBeanInfo(Date.class).getPropertyDescriptors().length + " " + new java.awt.Point(1, 2) + new java.awt.Color(1, 2, 3).getRGB());
    value("management", () -> { var runtime = java.lang.management.ManagementFactory.getRuntimeMXBean(); return runtime.getInputArguments().stream().noneMatch(a -> a.contains("agent")) + " " + runtime.getName().contains("@"); });
    value("properties", () -> Stream.of("java.version", "java.specification.version", "java.class.version", "java.class.path", "file.separator", "os.name").map(System::getProperty).toList() + " " + Runtime.version());
  }
}
