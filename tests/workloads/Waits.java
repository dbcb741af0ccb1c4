import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/**
 * Waits SCENARIO... plants faults, prints "ready", and runs until its input ends. Each line of
 * input plants one more, and is answered with "done".
 */
public class Waits {
    static final long HOLD_MS = 20;
    static volatile Object garbage;
    static volatile long sink;

    interface Step {
        void run() throws Exception;
    }

    static Thread repeat(String name, Step step) {
        Runnable body = () -> {
            try {
                while (true) {
                    step.run();
                }
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
        };
        var thread = new Thread(body, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    /** Starts a thread that is slow under a lock, and two that are quick. */
    static void convoy(String name, Step slow, Step quick) {
        repeat(name + "-holder", () -> {
            slow.run();
            Thread.sleep(2);
        });
        for (int index = 0; index < 2; index++) {
            repeat(name + "-waiter-" + index, () -> {
                quick.run();
                Thread.sleep(2);
            });
        }
    }

    static class Account {
        synchronized void audit() throws InterruptedException {
            Thread.sleep(HOLD_MS);
        }

        synchronized void read() {
            sink++;
        }
    }

    static void reload(Lock lock) throws InterruptedException {
        lock.lock();
        try {
            Thread.sleep(HOLD_MS);
        } finally {
            lock.unlock();
        }
    }

    static void lookUp(Lock lock) {
        lock.lock();
        lock.unlock();
    }

    /** Two monitors of one class, and two locks of the library. Collections move them all. */
    static void convoys() {
        for (String name : new String[] {"savings", "checking"}) {
            var account = new Account();
            convoy(name, account::audit, account::read);
        }
        var lock = new ReentrantLock();
        convoy("reentrant", () -> reload(lock), () -> lookUp(lock));
        var shared = new ReentrantReadWriteLock();
        convoy("shared", () -> reload(shared.writeLock()), () -> lookUp(shared.readLock()));
        repeat("allocator", () -> {
            garbage = new byte[100_000];
            Thread.sleep(2);
        });
    }

    /** Two threads take a monitor and a lock in opposite orders. */
    static void deadlock(String name) throws InterruptedException {
        var account = new Account();
        var lock = new ReentrantLock();
        var bothHold = new CountDownLatch(2);
        var first = repeat(name + "-has-monitor", () -> {
            synchronized (account) {
                bothHold.countDown();
                bothHold.await();
                lookUp(lock);
            }
        });
        var second = repeat(name + "-has-lock", () -> {
            lock.lock();
            bothHold.countDown();
            bothHold.await();
            account.read();
        });
        while (!lock.hasQueuedThread(first) || second.getState() != Thread.State.BLOCKED) {
            Thread.sleep(5);
        }
    }

    static void consumeSlowly(ArrayBlockingQueue<Object> queue) throws InterruptedException {
        queue.take();
        Thread.sleep(HOLD_MS);
    }

    static void fullQueue() {
        var queue = new ArrayBlockingQueue<Object>(4);
        var requests = Executors.newFixedThreadPool(3, Waits::daemon);
        repeat("consumer", () -> consumeSlowly(queue));
        repeat("source", () -> {
            requests.submit(() -> enqueue(queue));
            Thread.sleep(5);
        });
    }

    static Object enqueue(ArrayBlockingQueue<Object> queue) throws InterruptedException {
        queue.put(queue);
        return null;
    }

    static Thread daemon(Runnable body) {
        var thread = new Thread(body);
        thread.setDaemon(true);
        return thread;
    }

    /** Every kind of pool that the library has, each with a little to do. */
    static void idlePools() {
        var pools = new java.util.concurrent.ExecutorService[] {
            Executors.newFixedThreadPool(3, Waits::daemon),
            Executors.newCachedThreadPool(Waits::daemon),
            Executors.newScheduledThreadPool(2, Waits::daemon),
            Executors.newWorkStealingPool(2),
        };
        repeat("awaits-shutdown", () -> new CountDownLatch(1).await());
        repeat("ticker", () -> {
            for (var pool : pools) {
                pool.execute(() -> sink++);
            }
            Thread.sleep(50);
        });
    }

    record Node(Node next) {}

    /** Keeps replacing many live objects for a second, so that collections are long. */
    static void churn() {
        var live = new Node[5000];
        long end = System.nanoTime() + 1_000_000_000;
        for (int index = 0; System.nanoTime() < end; index++) {
            Node head = null;
            for (int length = 0; length < 300; length++) {
                head = new Node(head);
            }
            live[index % live.length] = head;
        }
    }

    /** Under the Serial collector, this loop has no check for a safepoint once it is compiled. */
    static long crunch(int rounds) {
        long state = sink | 1;
        for (int round = 0; round < rounds; round++) {
            state ^= state << 13;
            state ^= state >>> 7;
        }
        return state;
    }

    static void slowSafepoints() {
        for (int calls = 0; calls < 50_000; calls++) {
            sink = crunch(100);
        }
        repeat("cruncher", () -> sink = crunch(100_000_000));
        repeat("dumper", () -> {
            garbage = Thread.getAllStackTraces();
            Thread.sleep(20);
        });
    }

    /** This class must also compile for Java 17, which has none. */
    static void virtualThread() throws Exception {
        Runnable body = () -> sink++;
        var start = Thread.class.getMethod("startVirtualThread", Runnable.class);
        ((Thread) start.invoke(null, body)).join();
    }

    /** Says that it is ready itself, as it returns only after the end of the input. */
    static void awaitShutdown() {
        var shutdown = new CompletableFuture<Object>();
        repeat("stopper", () -> {
            shutdown.complete(System.in.readAllBytes());
            Thread.sleep(Long.MAX_VALUE);
        });
        System.err.println("ready");
        shutdown.join();
    }

    static void plant(String scenario) throws Exception {
        switch (scenario) {
            case "convoys" -> convoys();
            case "old", "new" -> deadlock(scenario);
            case "queue" -> fullQueue();
            case "idle" -> idlePools();
            case "churn" -> churn();
            case "safepoints" -> slowSafepoints();
            case "virtual" -> virtualThread();
            case "gc" -> System.gc();
            case "serve" -> awaitShutdown();
            default -> throw new IllegalArgumentException("There is no scenario " + scenario);
        }
    }

    public static void main(String[] scenarios) throws Exception {
        for (String scenario : scenarios) {
            plant(scenario);
        }
        System.err.println("ready");
        var input = new java.io.BufferedReader(new java.io.InputStreamReader(System.in));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            plant(line);
            System.err.println("done " + line);
        }
    }
}
