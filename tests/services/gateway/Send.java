import ca.uhn.hl7v2.DefaultHapiContext;
import ca.uhn.hl7v2.util.Terser;
import java.nio.file.Files;
import java.nio.file.Path;

/** Sends files with HAPI's MLLP client, which waits for the ACK that names its control id. */
public class Send {
    public static void main(String[] arguments) throws Exception {
        System.setProperty("ca.uhn.hl7v2.app.initiator.timeout", "90000");
        var context = new DefaultHapiContext();
        var connection = context.newClient("127.0.0.1", Integer.parseInt(arguments[0]), false);
        for (int index = 1; index < arguments.length; index++) {
            var message = context.getPipeParser().parse(Files.readString(Path.of(arguments[index])));
            var ack = new Terser(connection.getInitiator().sendAndReceive(message));
            System.out.println(ack.get("/MSA-1") + " " + ack.get("/MSA-2"));
        }
        System.exit(0);
    }
}
