import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/**
 * Frames SCENARIO... runs until its input ends, with threads whose stacks are known.
 *
 * <p>In "blocked", each thread waits for ever below frames of another kind. In "split", one thread
 * divides its time among three calls, as 6 to 3 to 1. In "mixed", one thread
 * does the varied work of an ordinary program. "timed" measures the rate of that work.
 */
public class Frames {
    static final int WARM_UP_CALLS = 30_000;
    static final Object held = new Object();
    static final ReentrantLock heldLock = new ReentrantLock();
    static volatile long sink;

    interface Shape {
        int corners();
    }

    static final class Triangle implements Shape {
        public int corners() {
            return 3;
        }
    }

    /** Loading this class makes invalid the code that took every shape for a triangle. */
    static final class Square implements Shape {
        public int corners() {
            return 4;
        }
    }

    static void parkForEver() {
        while (true) {
            LockSupport.park();
        }
    }

    static int recurse(int depth) {
        if (depth == 0) {
            parkForEver();
        }
        return recurse(depth - 1) + 1;
    }

    /** It parks only if it has no permit, so the compiled code is the same either way. */
    static void innermost() {
        LockSupport.park();
    }

    static void middle() {
        innermost();
    }

    static void outer() {
        middle();
    }

    static int measure(Shape shape) {
        outer();
        return shape.corners();
    }

    static void warmUpThenPark(Runnable call) {
        for (int calls = 0; true; calls++) {
            if (calls < WARM_UP_CALLS) {
                LockSupport.unpark(Thread.currentThread());
            }
            call.run();
        }
    }

    public static void reflected() {
        parkForEver();
    }

    static void gr\u00f6\u00dfe() throws InterruptedException {
        Thread.sleep(Long.MAX_VALUE);
    }

    static void enter() {
        synchronized (held) {
            sink++;
        }
    }

    static synchronized void awaitNotice() throws InterruptedException {
        Frames.class.wait();
    }

    static void accept() throws IOException {
        try (var server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            server.accept().close();
        }
    }

    interface Body {
        void run() throws Exception;
    }

    static Thread start(String name, Body body) {
        Runnable checked = () -> {
            try {
                body.run();
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
        };
        var thread = new Thread(checked, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static void awaitRest(Thread thread) throws InterruptedException {
        while (thread.getState() == Thread.State.RUNNABLE) {
            Thread.sleep(10);
        }
    }

    static void block() throws Exception {
        heldLock.lock();
        var holding = new CountDownLatch(1);
        start("t-holder", () -> {
            synchronized (held) {
                holding.countDown();
                parkForEver();
            }
        });
        holding.await();
        start("t-accept", Frames::accept);
        var triangle = new Triangle();
        var waiting = List.of(
                start("t-with-a-name-that-is-too-long-for-the-kernel", Frames::gr\u00f6\u00dfe),
                start("t-deep", () -> recurse(300)),
                start("t-monitor", Frames::enter),
                start("t-lock", heldLock::lock),
                start("t-wait", Frames::awaitNotice),
                start("t-reflection", () -> Frames.class.getMethod("reflected").invoke(null)),
                start("t-inlined", () -> warmUpThenPark(Frames::outer)),
                start("t-deoptimized", () -> warmUpThenPark(() -> sink += measure(triangle))));
        for (int round = 0; round < 3; round++) {
            for (Thread thread : waiting) {
                awaitRest(thread);
            }
            Thread.sleep(50);
        }
        Class.forName("Frames$Square");
    }

    static final long[] input = new long[30_000];

    static long spin(int rounds) {
        long state = sink | 1;
        for (int round = 0; round < rounds; round++) {
            state ^= (state << 13) + input[round];
            state ^= state >>> 7;
            state ^= state << 17;
        }
        return state;
    }

    static void parse(int unit) {
        sink = spin(6 * unit);
    }

    static void render(int unit) {
        sink = spin(3 * unit);
    }

    static void store(int unit) {
        sink = spin(unit);
    }

    static void handle(int unit) {
        parse(unit);
        render(unit);
        store(unit);
    }

    static void split(CountDownLatch warm) {
        for (int calls = 0; true; calls++) {
            if (calls == WARM_UP_CALLS) {
                warm.countDown();
            }
            handle(calls < WARM_UP_CALLS ? 200 : 5000);
        }
    }

    static final Pattern WORD = Pattern.compile("([a-z]+)(\\d+)");

    static int fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    static void varied(int seed) throws Exception {
        Map<String, Integer> counts = new HashMap<>();
        List<String> words = new ArrayList<>();
        for (int index = 0; index < 50; index++) {
            words.add("word" + (seed + index * 7919) % 1000);
        }
        for (String word : words) {
            var match = WORD.matcher(word);
            if (match.matches()) {
                counts.merge(match.group(2), 1, Integer::sum);
            }
        }
        words.sort(Comparator.comparing(String::length).thenComparing(Comparator.reverseOrder()));
        sink += words.stream().map(String::toUpperCase).collect(Collectors.joining()).hashCode();
        List<Callable<Object>> jobs =
                List.of(() -> fibonacci(15), System::nanoTime, () -> new long[999].clone(), () -> {
                    synchronized (counts) {
                        return Math.pow(seed, 0.3);
                    }
                });
        for (Callable<Object> job : jobs) {
            sink += job.call().hashCode();
        }
        try {
            sink += Integer.parseInt(words.get(0));
        } catch (NumberFormatException expected) {
            sink++;
        }
    }

    static void mixed(CountDownLatch warm) throws Exception {
        for (int calls = 0; true; calls++) {
            if (calls == WARM_UP_CALLS / 5) {
                warm.countDown();
            }
            varied(calls);
        }
    }

    /** Answers each line of input with how many rounds of work it then does in a second. */
    static void timed() throws Exception {
        System.err.println("ready");
        while (System.in.read() != -1) {
            long start = System.nanoTime();
            int rounds = 0;
            while (System.nanoTime() - start < 1_000_000_000) {
                varied(rounds++);
            }
            System.out.println(rounds);
        }
    }

    public static void main(String[] scenarios) throws Exception {
        for (String scenario : scenarios) {
            var warm = new CountDownLatch(1);
            switch (scenario) {
                case "blocked" -> {
                    block();
                    warm.countDown();
                }
                case "split" -> start("split", () -> split(warm));
                case "mixed" -> start("mixed", () -> mixed(warm));
                case "timed" -> {
                    timed();
                    return;
                }
                default -> throw new IllegalArgumentException("There is no scenario " + scenario);
            }
            warm.await();
        }
        System.err.println("ready");
        System.in.readAllBytes();
    }
}
