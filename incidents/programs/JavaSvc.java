import com.sun.net.httpserver.HttpServer;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.net.InetSocketAddress;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.ReentrantLock;

/**
 * javasvc SCENARIO SECONDS is the JDK's HTTP server with a pool of 8 threads and default flags.
 *
 * <p>In the scenario "healthy" its critical sections are short and its pool is idle. Each nested
 * class stages one of the others.
 */
public class JavaSvc {
    /** sync: the thread "ledger-flusher" sleeps 40 ms inside the monitor that balance needs. */
    static class Ledger {
        long total;

        synchronized long balance() {
            return ++total;
        }

        synchronized void commit() {
            flushToDisk();
        }

        void flushToDisk() {
            sleep(40);
        }
    }

    /** reentrant: the thread "inv-refresher" sleeps 40 ms with the lock that lookup needs. */
    static class Inventory {
        final ReentrantLock lock = new ReentrantLock();
        long lookups;

        long lookup() {
            lock.lock();
            try {
                return ++lookups;
            } finally {
                lock.unlock();
            }
        }

        void refresh() {
            lock.lock();
            try {
                reloadFromDb();
            } finally {
                lock.unlock();
            }
        }

        void reloadFromDb() {
            sleep(40);
        }
    }

    /** deadlock: two threads take two monitors in opposite orders, and the pool sticks behind. */
    static class Bank {
        static final Ledger other = new Ledger();

        static void transfer(Ledger from, Ledger to) {
            synchronized (from) {
                sleep(200);
                synchronized (to) {
                    to.total++;
                }
            }
        }
    }

    /** gc: churn keeps replacing a large live set, so young collections are long. */
    static class Sessions {
        record Node(Node next, long id) {}

        static final Node[] live = new Node[20_000];
        static int replaced;

        static void churn() {
            for (int session = 0; session < 50; session++) {
                Node head = null;
                for (int id = 0; id < 400; id++) {
                    head = new Node(head, id);
                }
                live[replaced % live.length] = head;
                replaced++;
            }
        }
    }

    /** pool: 8 threads share 2 connections, and slowQuery keeps one for 40 ms. */
    static class Db {
        static final Semaphore connections = new Semaphore(2, true);

        static void borrow() {
            connections.acquireUninterruptibly();
        }

        static void slowQuery() {
            sleep(40);
        }

        static void query() {
            borrow();
            try {
                slowQuery();
            } finally {
                connections.release();
            }
        }
    }

    /** executor: requests wait for an executor of 2 threads, whose tasks sleep in render. */
    static class Reports {
        static final ExecutorService executor = Executors.newFixedThreadPool(2, named("report-"));

        static void render() {
            sleep(40);
        }

        static void request() {
            try {
                executor.submit(Reports::render).get();
            } catch (InterruptedException | ExecutionException error) {
                throw new IllegalStateException(error);
            }
        }
    }

    static void sleep(long milliseconds) {
        try {
            Thread.sleep(milliseconds);
        } catch (InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }

    static ThreadFactory named(String prefix) {
        var count = new AtomicInteger();
        return body -> new Thread(body, prefix + count.getAndIncrement());
    }

    /** Starts a thread that repeats the step, with a pause after it. */
    static void repeat(String threadName, long pauseMs, Runnable step) {
        Runnable body = () -> {
            while (true) {
                step.run();
                sleep(pauseMs);
            }
        };
        new Thread(body, threadName).start();
    }

    /** Returns for how long the collectors have stopped the program so far. */
    static long gcPausesMs() {
        return ManagementFactory.getGarbageCollectorMXBeans().stream()
                .filter(collector -> !collector.getName().contains("Concurrent"))
                .mapToLong(GarbageCollectorMXBean::getCollectionTime)
                .sum();
    }

    public static void main(String[] arguments) throws Exception {
        String scenario = arguments[0];
        double seconds = Double.parseDouble(arguments[1]);
        String port = System.getenv().getOrDefault("PORT", "22010");

        var ledger = new Ledger();
        var inventory = new Inventory();
        Runnable work = switch (scenario) {
            case "pool" -> Db::query;
            case "executor" -> Reports::request;
            case "healthy", "sync", "reentrant", "deadlock", "gc" -> () -> {
                ledger.balance();
                inventory.lookup();
            };
            default -> throw new IllegalArgumentException("There is no scenario " + scenario);
        };

        System.setProperty("sun.net.httpserver.nodelay", "true");
        var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(port));
        var server = HttpServer.create(address, 64);
        server.setExecutor(Executors.newFixedThreadPool(8, named("http-")));
        server.createContext("/", exchange -> {
            work.run();
            exchange.sendResponseHeaders(200, 2);
            exchange.getResponseBody().write("ok".getBytes());
            exchange.close();
        });
        server.start();

        String loadSeconds = String.valueOf(seconds + 2);
        var load = new ProcessBuilder(System.getenv("LOADGEN"), port, loadSeconds, "/api:8:20")
                .inheritIO()
                .start();
        sleep(800);
        switch (scenario) {
            case "sync" -> repeat("ledger-flusher", 5, ledger::commit);
            case "reentrant" -> repeat("inv-refresher", 5, inventory::refresh);
            case "gc" -> repeat("session-loader", 1, Sessions::churn);
            case "deadlock" -> {
                repeat("transfer-ab", 1, () -> Bank.transfer(ledger, Bank.other));
                repeat("transfer-ba", 1, () -> Bank.transfer(Bank.other, ledger));
            }
            default -> {}
        }
        sleep(1200);

        long pausesBeforeMs = gcPausesMs();
        System.out.println("ready " + ProcessHandle.current().pid());
        load.waitFor();
        double pausedSeconds = (gcPausesMs() - pausesBeforeMs) / 1000.0;
        System.out.printf("load gc pauses %.0f%% of the time%n", 100 * pausedSeconds / seconds);
        Runtime.getRuntime().halt(0);
    }
}
