import java.util.List;
import java.util.stream.Stream;

/** A real broker, which the Go test runs. An operation that fails there fails the scenario. */
final class Broker {
    static final String PASSWORD = "correct horse";

    private final Host host;
    private final String name;
    private final String address;
    private final String connName;

    /** Starts a broker with settings as for --set. Only one that is a process of its own can be killed. */
    Broker(Host host, String name, boolean process, String... settings) {
        this.host = host;
        this.name = name;
        List<String> addresses = host.ask(List.of("start", name, String.valueOf(process)), settings);
        address = addresses.get(0);
        connName = addresses.get(1);
    }

    String url() {
        return "amqp://" + address;
    }

    Broker mqsc(String... commands) {
        host.ask(List.of("mqsc", name, String.join("\n", commands)));
        return this;
    }

    /** Returns one attribute of each object that DISPLAY finds. */
    List<String> display(String objects, String attribute) {
        return host.ask(List.of("display", name, objects + " ALL", attribute));
    }

    int depth(String queue) {
        return Integer.parseInt(display("QLOCAL('" + queue + "')", "CURDEPTH").get(0));
    }

    /** Runs the command line, and returns what it prints. */
    String cli(String stdin, String... args) {
        return host.ask(List.of("cli", name, stdin), args).get(0);
    }

    /** Adds a user who may connect, with rights such as "PROFILE(Q) OBJTYPE(QUEUE) AUTHADD(PUT)". */
    void addUser(String user, String... rights) {
        cli(PASSWORD, "user", "add", user);
        mqsc(Stream.concat(Stream.of("OBJTYPE(QMGR) AUTHADD(CONNECT)"), Stream.of(rights))
            .map(right -> "SET AUTHREC " + right + " PRINCIPAL('" + user + "')").toArray(String[]::new));
    }

    /** Starts a channel to another broker, whose transmission queue has that broker's name. */
    void startChannelTo(Broker other) {
        String channel = "CHANNEL(" + name + "." + other.name + ")";
        other.mqsc("DEFINE " + channel + " CHLTYPE(RCVR)");
        mqsc("DEFINE QLOCAL(" + other.name + ") USAGE(XMITQ)",
            "DEFINE " + channel + " CHLTYPE(SDR) XMITQ(" + other.name + ") CONNAME('" + other.connName + "') SHORTTMR(1)",
            "START " + channel);
    }

    /** Joins the cluster C, whose full repository may be this broker. */
    Broker join(Broker repository) {
        String channel = "DEFINE CHANNEL(C.%s) CHLTYPE(%s) CLUSTER(C) CONNAME('%s')";
        return mqsc(channel.formatted(name, "CLUSRCVR", connName),
            repository == this ? "ALTER QMGR REPOS(C)" : channel.formatted(repository.name, "CLUSSDR", repository.connName));
    }

    void kill() {
        host.ask(List.of("kill", name));
    }

    void restart() {
        host.ask(List.of("restart", name));
    }
}
