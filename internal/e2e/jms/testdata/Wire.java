import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.URI;

/** Carries one connection to a broker, and can be cut as a network would be. */
final class Wire {
    private final ServerSocket listener = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"));
    private final Socket toBroker;
    private volatile boolean deaf;

    Wire(Broker broker) throws IOException {
        URI address = URI.create(broker.url());
        toBroker = new Socket(address.getHost(), address.getPort());
        toBroker.setTcpNoDelay(true);
        new Thread(this::carry).start();
    }

    String url() {
        return "amqp://127.0.0.1:" + listener.getLocalPort();
    }

    /** The broker gets what has been carried so far, and then the end of the stream. */
    void cut() throws IOException {
        toBroker.shutdownOutput();
    }

    /** From now on the client hears nothing from the broker. */
    void loseAnswers() {
        deaf = true;
    }

    private void carry() {
        try (listener; toBroker; Socket toClient = listener.accept()) {
            toClient.setTcpNoDelay(true);
            new Thread(() -> copy(toClient, toBroker)).start();
            copy(toBroker, toClient);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private void copy(Socket from, Socket to) {
        try {
            byte[] buffer = new byte[8192];
            for (int n = from.getInputStream().read(buffer); n >= 0; n = from.getInputStream().read(buffer)) {
                if (!deaf || to == toBroker) {
                    to.getOutputStream().write(buffer, 0, n);
                }
            }
        } catch (IOException expected) {
            // The wire has been cut.
        }
    }
}
