import java.util.ArrayList;
import java.util.HashMap;
import java.util.Scanner;

/** Drives the Java sample of docs/senders.md for the conformance suite, whose conftest.py lists the commands. */
public final class Driver {
    public static void main(String[] arguments) throws InterruptedException {
        var sender = new Telltale();
        var open = new HashMap<String, Telltale.Operation>();
        for (var lines = new Scanner(System.in); lines.hasNextLine(); System.out.println("done")) {
            String[] words = lines.nextLine().split(" ");
            switch (words[0]) {
                case "begin" -> open.put(words[1], sender.begin("put", "{\"key\":\"" + words[1] + "\"}"));
                case "ok" -> open.remove(words[1]).end("ok", "{\"revision\":7}");
                case "emit" -> {
                    String args = "{\"fill\":\"" + "x".repeat(Integer.parseInt(words[2])) + "\"}";
                    repeat(words[1], () -> sender.emit("tick", args, "{}"));
                }
                default -> {
                    var threads = new ArrayList<Thread>();
                    Runnable put = () -> sender.begin("put", "{\"key\":\"raced\"}").end("ok", "{}");
                    repeat(words[1], () -> threads.add(new Thread(() -> repeat(words[2], put))));
                    threads.forEach(Thread::start);
                    for (Thread thread : threads) thread.join();
                }
            }
        }
    }

    private static void repeat(String times, Runnable action) {
        for (int left = Integer.parseInt(times); left > 0; left--) action.run();
    }
}
