import io.github.linuxforhealth.hl7.HL7ToFHIRConverter;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;

/** Prints the converter's reports a second of one thread's CPU, after the JIT has warmed up. */
public class LinuxForHealth {
    public static void main(String[] arguments) throws Exception {
        var converter = new HL7ToFHIRConverter();
        rate(converter, arguments[0], 25);
        System.out.println(rate(converter, arguments[1], 5));
    }

    static double rate(HL7ToFHIRConverter converter, String path, int seconds) throws Exception {
        var clock = ManagementFactory.getThreadMXBean();
        long count = 0, spent = 0;
        try (var messages = new java.util.Scanner(Files.newBufferedReader(Path.of(path)))) {
            messages.useDelimiter("\n");
            while (messages.hasNext() && spent < seconds * 1_000_000_000L) {
                String message = messages.next();
                long started = clock.getCurrentThreadCpuTime();
                if (!converter.convert(message).contains("DiagnosticReport")) {
                    throw new IllegalStateException("no report came out");
                }
                spent += clock.getCurrentThreadCpuTime() - started;
                count++;
            }
        }
        return count * 1e9 / spent;
    }
}
