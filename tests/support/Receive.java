import ca.uhn.hl7v2.DefaultHapiContext;
import ca.uhn.hl7v2.model.Message;
import ca.uhn.hl7v2.model.v251.message.ORU_R01;
import ca.uhn.hl7v2.protocol.MetadataKeys;
import ca.uhn.hl7v2.protocol.ReceivingApplication;
import ca.uhn.hl7v2.util.StandardSocketFactory;
import ca.uhn.hl7v2.util.idgenerator.InMemoryIDGenerator;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.SocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.Map;

/** HAPI's MLLP server, on loopback. It prints each message that passes its validation on a line. */
public class Receive implements ReceivingApplication<ORU_R01> {
    public Message processMessage(ORU_R01 message, Map<String, Object> metadata)
            throws ca.uhn.hl7v2.HL7Exception {
        try {
            var line = metadata.get(MetadataKeys.IN_RAW_MESSAGE) + "\n";
            System.out.write(line.getBytes(StandardCharsets.UTF_8));
            System.out.flush();
            return message.generateACK();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    public boolean canProcess(ORU_R01 message) {
        return true;
    }

    public static void main(String[] arguments) throws Exception {
        int port = Integer.parseInt(arguments[0]);
        var context = new DefaultHapiContext();
        context.getParserConfiguration().setIdGenerator(new InMemoryIDGenerator());
        context.setLowerLayerProtocol(new ca.uhn.hl7v2.llp.MinLowerLayerProtocol(true));
        context.setSocketFactory(new StandardSocketFactory() {
            public ServerSocket createServerSocket() throws IOException {
                return new ServerSocket() {
                    public void bind(SocketAddress any, int backlog) throws IOException {
                        super.bind(new InetSocketAddress("127.0.0.1", port), backlog);
                    }
                };
            }
        });
        var server = context.newServer(port, false);
        server.registerApplication("ORU", "R01", new Receive());
        server.startAndWait();
    }
}
