import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.Future;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.atomic.AtomicLongArray;

/** Tasks WORKLOAD fork-join|executor: Java's pools, on the shapes of trees.h and kernels.h. */
public final class Tasks {
    static final int THREADS = Runtime.getRuntime().availableProcessors();
    static ExecutorService pool;

    /** A task with a primitive result, so that nothing is boxed. */
    abstract static class Sum extends RecursiveAction {
        long value;

        static long both(Sum first, Sum second) {
            second.fork();
            first.compute();
            if (second.tryUnfork()) {
                second.compute();
            } else {
                second.join();
            }
            return first.value + second.value;
        }

        long in(ExecutorService pool) {
            ((ForkJoinPool) pool).invoke(this);
            return value;
        }
    }

    static final class Fib extends Sum {
        final int n;

        Fib(int n) {
            this.n = n;
        }

        @Override
        protected void compute() {
            value = n < 2 ? n : both(new Fib(n - 1), new Fib(n - 2));
        }
    }

    record Node(byte[] state, int tree, int depth) {
        static final ThreadLocal<MessageDigest> SHA1 = ThreadLocal.withInitial(() -> {
            try {
                return MessageDigest.getInstance("SHA-1");
            } catch (NoSuchAlgorithmException e) {
                throw new IllegalStateException(e);
            }
        });

        Node child(int index) {
            byte[] input = ByteBuffer.allocate(state.length + 4).put(state).putInt(index).array();
            return new Node(SHA1.get().digest(input), tree, depth + 1);
        }

        int children() {
            double u = (ByteBuffer.wrap(state).getInt(16) & 0x7fffffff) / 2147483648.0;
            if (tree == 3) {
                return depth == 0 ? 2000 : u < 0.124875 ? 8 : 0;
            }
            return depth < 10 ? (int) Math.min(Math.log(1 - u) / Math.log(1 - 1.0 / 5), 100) : 0;
        }
    }

    static final class Uts extends Sum {
        final Node parent;
        final int first, count;

        Uts(Node parent, int first, int count) {
            this.parent = parent;
            this.first = first;
            this.count = count;
        }

        @Override
        protected void compute() {
            int half = count / 2;
            if (count > 1) {
                value = both(new Uts(parent, first, half), new Uts(parent, first + half, count - half));
            } else if (count == 1) {
                Node node = parent.child(first);
                Uts below = new Uts(node, 0, node.children());
                below.compute();
                value = 1 + below.value;
            }
        }
    }

    static final class Queens extends Sum {
        static final int FULL = (1 << 13) - 1;
        final int columns, left, right, choices;

        Queens(int columns, int left, int right, int allowed) {
            this.columns = columns;
            this.left = left;
            this.right = right;
            this.choices = allowed & ~(columns | left | right);
        }

        static long serially(int columns, int left, int right) {
            long count = columns == FULL ? 1 : 0;
            for (int free = FULL & ~(columns | left | right); free != 0; free &= free - 1) {
                int queen = free & -free;
                count += serially(columns | queen, (left | queen) << 1, (right | queen) >> 1);
            }
            return count;
        }

        @Override
        protected void compute() {
            int queen = choices & -choices;
            if (queen != 0 && Integer.bitCount(columns) >= 6) {
                value = serially(columns, left, right);
            } else if (queen != 0) {
                value = both(new Queens(columns | queen, (left | queen) << 1, (right | queen) >> 1, FULL),
                        new Queens(columns, left, right, choices ^ queen));
            }
        }
    }

    static final class Uneven extends Sum {
        static final int ITEMS = 10000, GRAIN = 160;
        final int begin, end;

        Uneven(int begin, int end) {
            this.begin = begin;
            this.end = end;
        }

        static long serially(int begin, int end) {
            long sum = 0;
            for (int i = begin; i < end; i++) {
                long x = i;
                for (int steps = i / (ITEMS / 4) == 1 ? 1024 : 64; steps > 0; steps--) {
                    x = (x ^ x >>> 29) * 6364136223846793005L;
                }
                sum += x;
            }
            return sum;
        }

        static long inChunks() throws Exception {
            List<Future<Long>> parts = new ArrayList<>();
            for (int i = 0; i < ITEMS; i += GRAIN) {
                int begin = i;
                parts.add(pool.submit(() -> serially(begin, Math.min(begin + GRAIN, ITEMS))));
            }
            long sum = 0;
            for (int i = parts.size() - 1; i >= 0; i--) {
                sum += parts.get(i).get();
            }
            return sum;
        }

        @Override
        protected void compute() {
            int middle = (begin + end) / 2;
            value = end - begin <= GRAIN ? serially(begin, end)
                    : both(new Uneven(begin, middle), new Uneven(middle, end));
        }
    }

    /** With only one counter, a message adds its last state to that, and counts no receipts. */
    record Hop(AtomicLongArray receipts, CountDownLatch done, long state, int left) implements Runnable {
        @Override
        public void run() {
            long next = state * 6364136223846793005L + 1442695040888963407L;
            if (receipts.length() > 1) {
                receipts.getAndIncrement((int) ((next >>> 32) * receipts.length() >>> 32));
            } else if (left == 1) {
                receipts.getAndAdd(0, next);
            }
            if (left == 1) {
                done.countDown();
            } else if (pool instanceof ForkJoinPool) {
                ForkJoinTask.adapt(new Hop(receipts, done, next, left - 1)).fork();
            } else {
                pool.execute(new Hop(receipts, done, next, left - 1));
            }
        }
    }

    static long actors(int counters, int hops) throws InterruptedException {
        AtomicLongArray receipts = new AtomicLongArray(counters);
        CountDownLatch done = new CountDownLatch(200);
        for (int message = 0; message < 200; message++) {
            pool.execute(new Hop(receipts, done, message, hops));
        }
        done.await();
        long total = 0;
        for (int i = 0; i < receipts.length(); i++) {
            total += receipts.get(i);
        }
        return total;
    }

    static long uts(int tree, int seed) {
        Node root = new Node(new byte[16], tree, -1).child(seed);
        return 1 + new Uts(root, 0, root.children()).in(pool);
    }

    static long run(String workload, boolean warmingUp) throws Exception {
        return switch (workload) {
            case "fib" -> new Fib(34).in(pool);
            case "t1" -> uts(1, 19);
            case "t3" -> uts(3, 42);
            case "queens" -> new Queens(0, 0, 0, Queens.FULL).in(pool);
            case "actors" -> actors(1000, warmingUp ? 2000 : 100000);
            case "hops" -> actors(1, warmingUp ? 2000 : 100000);
            case "uneven" -> pool instanceof ForkJoinPool ? new Uneven(0, Uneven.ITEMS).in(pool)
                    : Uneven.inChunks();
            default -> throw new IllegalArgumentException(workload);
        };
    }

    public static void main(String[] args) throws Exception {
        // Messages need first in, first out, or one would run to its end while the others starve.
        pool = args[1].equals("executor") ? Executors.newFixedThreadPool(THREADS)
                : new ForkJoinPool(THREADS, ForkJoinPool.defaultForkJoinWorkerThreadFactory, null,
                        args[0].equals("actors") || args[0].equals("hops"));
        for (long start = System.nanoTime(); System.nanoTime() - start < 1_000_000_000L;) {
            run(args[0], true);
        }
        long start = System.nanoTime(), answer = run(args[0], false), runs = 1;
        for (; System.nanoTime() - start < 250_000_000L; runs++) {
            if (run(args[0], false) != answer) {
                throw new IllegalStateException("the answer changed");
            }
        }
        System.out.println(Long.toUnsignedString(answer) + " " + (System.nanoTime() - start) / runs);
        pool.shutdown();
    }
}
