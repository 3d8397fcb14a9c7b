import java.lang.reflect.*;
import java.util.*;
import java.util.function.Function;
import java.util.regex.Pattern;
import java.util.stream.*;

/** Prints every field of a card, recursively, apart from ids, display text and hints. */
public final class ObjectGraph implements Function<Object, String> {
    private static final Pattern DISPLAY_STRING = Pattern.compile(
            "(?i)(?!kickerCostText).*(text|rule|message|description|phrase|hint|word|prefix"
                    + "|reminder|prompt|(target|ability|object|source|self)Name).*");
    private static final Pattern DISPLAY_FLAG =
            Pattern.compile("(?i)(?!ignoreMtgRule).*(text|rule|hint|reminder).*");
    private static final Set<String> DISPLAY_FIELDS = Set.of("hints", "icons", "abilityWord");

    @Override
    public String apply(Object card) {
        return formatValue(card, Collections.newSetFromMap(new IdentityHashMap<>()));
    }

    private static String formatValue(Object value, Set<Object> ancestors) {
        if (value == null || value instanceof UUID) {
            return "_";
        }
        if (value instanceof Enum) {
            return ((Enum<?>) value).getDeclaringClass().getName() + "." + ((Enum<?>) value).name();
        }
        if (!ancestors.add(value)) {
            return "cycle";
        }
        Class<?> type = value.getClass();
        boolean isJdk = type.getName().startsWith("java.");
        List<String> parts = new ArrayList<>();
        Stream<?> elements = getElements(value);
        if (elements != null) {
            elements.forEach(element -> parts.add(formatValue(element, ancestors)));
            if (value instanceof Set && !(value instanceof LinkedHashSet)) {
                Collections.sort(parts);
            }
        } else if (isJdk) {
            parts.add(value.toString());
        }
        for (Class<?> owner = type; !owner.getName().startsWith("java."); owner = owner.getSuperclass()) {
            for (Field field : owner.getDeclaredFields()) {
                if (!isIgnored(field)) {
                    parts.add(field.getName() + "=" + formatValue(readField(field, value), ancestors));
                }
            }
        }
        ancestors.remove(value);
        String name = isJdk ? "" : type.getName().replaceAll("(?<=\\$Lambda).*", "");
        return name + "(" + String.join(",\n", parts) + ")";
    }

    private static Stream<?> getElements(Object value) {
        if (value instanceof Collection) {
            return ((Collection<?>) value).stream();
        }
        if (value instanceof Map) {
            return ((Map<?, ?>) value).entrySet().stream().flatMap(e -> Stream.of(e.getKey(), e.getValue()));
        }
        if (value.getClass().isArray()) {
            return IntStream.range(0, Array.getLength(value)).mapToObj(index -> Array.get(value, index));
        }
        return null;
    }

    private static boolean isIgnored(Field field) {
        Class<?> type = field.getType();
        return Modifier.isStatic(field.getModifiers())
                || DISPLAY_FIELDS.contains(field.getName())
                || type == String.class && DISPLAY_STRING.matcher(field.getName()).matches()
                || type == boolean.class && DISPLAY_FLAG.matcher(field.getName()).matches();
    }

    private static Object readField(Field field, Object owner) {
        try {
            field.setAccessible(true);
            return field.get(owner);
        } catch (IllegalAccessException error) {
            throw new IllegalStateException(error);
        }
    }
}
