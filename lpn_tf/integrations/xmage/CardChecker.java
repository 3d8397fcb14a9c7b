import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.*;
import java.net.URI;
import java.util.*;
import java.util.function.Function;
import java.util.stream.*;
import javax.tools.*;

/**
 * Compiles and instantiates XMage card classes in memory. checker.py runs it.
 *
 * <p>Requests and responses are lines of tab-separated Base64 fields. A request has the qualified
 * class name, the card name and the source. A response has a status, and a message or the rules.
 * The optional argument names a {@code Function<Object, String>} whose result for the card is
 * returned as a third field.
 */
public final class CardChecker {
    private static final List<String> OPTIONS = List.of("-proc:none", "-implicit:none", "-nowarn");

    private final JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
    private final StandardJavaFileManager files = compiler.getStandardFileManager(null, null, UTF_8);
    private final Map<List<Object>, Iterable<JavaFileObject>> listings = new HashMap<>();
    private final Class<?> setInfoClass = Class.forName("mage.cards.CardSetInfo");
    private final Class<?> rarityClass = Class.forName("mage.constants.Rarity");
    private final Function<Object, String> inspector;

    @SuppressWarnings("unchecked")
    private CardChecker(String[] arguments) throws ReflectiveOperationException {
        inspector = arguments.length == 0
                ? card -> ""
                : (Function<Object, String>) Class.forName(arguments[0]).getConstructor().newInstance();
    }

    public static void main(String[] arguments) throws Exception {
        PrintStream responses = System.out;
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        // Card code must not read or write the protocol's streams.
        System.setOut(new PrintStream(OutputStream.nullOutputStream()));
        System.setIn(InputStream.nullInputStream());
        CardChecker checker = new CardChecker(arguments);
        writeResponse(responses, "ready");
        for (String line; (line = requests.readLine()) != null; ) {
            String[] fields = Stream.of(line.split("\t", -1))
                    .map(field -> new String(Base64.getDecoder().decode(field), UTF_8))
                    .toArray(String[]::new);
            writeResponse(responses, checker.checkCard(fields[0], fields[1], fields[2]));
        }
    }

    private static void writeResponse(PrintStream responses, String... fields) {
        responses.println(Stream.of(fields)
                .map(field -> Base64.getEncoder().encodeToString(field.getBytes(UTF_8)))
                .collect(Collectors.joining("\t", "response\t", "")));
        responses.flush();
    }

    private String[] checkCard(String className, String cardName, String source) {
        Map<String, ByteArrayOutputStream> classes = new HashMap<>();
        try {
            Optional<String> error = compileSource(className, source, classes);
            if (error.isPresent()) {
                return new String[] {"compile_error", error.get()};
            }
            Object setInfo = setInfoClass
                    .getConstructor(String.class, String.class, String.class, rarityClass)
                    .newInstance(cardName, "SET", "1", rarityClass.getField("COMMON").get(null));
            Object card = createClassLoader(classes).loadClass(className)
                    .getConstructor(UUID.class, setInfoClass)
                    .newInstance(UUID.randomUUID(), setInfo);
            // The game copies cards all the time, so a card whose copy throws is of no use.
            card.getClass().getMethod("copy").invoke(card);
            String inspection = inspector.apply(card);
            List<?> rules = (List<?>) card.getClass().getMethod("getRules").invoke(card);
            String text = rules.stream().map(String::valueOf).collect(Collectors.joining("\n"));
            return new String[] {"instantiated", text, inspection};
        } catch (Throwable error) {
            return new String[] {"runtime_error", "" + Objects.requireNonNullElse(error.getCause(), error)};
        }
    }

    /** Fills {@code classes} with bytecode by class name, and returns the first error, if any. */
    private Optional<String> compileSource(
            String className, String source, Map<String, ByteArrayOutputStream> classes) {
        URI uri = URI.create("memory:///" + className.replace('.', '/') + ".java");
        JavaFileObject input = new SimpleJavaFileObject(uri, JavaFileObject.Kind.SOURCE) {
            @Override
            public CharSequence getCharContent(boolean ignoreEncodingErrors) {
                return source;
            }
        };
        JavaFileManager output = new ForwardingJavaFileManager<>(files) {
            // Listing XMage's packages would take most of each compilation.
            @Override
            public Iterable<JavaFileObject> list(Location location, String packageName,
                    Set<JavaFileObject.Kind> kinds, boolean recurse) throws IOException {
                List<Object> key = List.of(location, packageName, kinds, recurse);
                if (!listings.containsKey(key)) {
                    listings.put(key, super.list(location, packageName, kinds, recurse));
                }
                return listings.get(key);
            }

            @Override
            public JavaFileObject getJavaFileForOutput(
                    Location location, String name, JavaFileObject.Kind kind, FileObject sibling) {
                return new SimpleJavaFileObject(uri, kind) {
                    @Override
                    public OutputStream openOutputStream() {
                        return classes.computeIfAbsent(name, key -> new ByteArrayOutputStream());
                    }
                };
            }
        };
        DiagnosticCollector<JavaFileObject> diagnostics = new DiagnosticCollector<>();
        boolean compiled = compiler
                .getTask(Writer.nullWriter(), output, diagnostics, OPTIONS, null, List.of(input))
                .call();
        return diagnostics.getDiagnostics().stream()
                .filter(diagnostic -> diagnostic.getKind() == Diagnostic.Kind.ERROR)
                .map(diagnostic -> diagnostic.getMessage(Locale.ROOT))
                .findFirst()
                .or(() -> compiled ? Optional.empty() : Optional.of("the compiler failed"));
    }

    /** The candidate's classes take precedence: the classpath may have a card of the same name. */
    private static ClassLoader createClassLoader(Map<String, ByteArrayOutputStream> classes) {
        return new ClassLoader(ClassLoader.getSystemClassLoader()) {
            @Override
            protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
                if (!classes.containsKey(name)) {
                    return super.loadClass(name, resolve);
                }
                Class<?> loaded = findLoadedClass(name);
                byte[] bytes = classes.get(name).toByteArray();
                return loaded != null ? loaded : defineClass(name, bytes, 0, bytes.length);
            }
        };
    }
}
