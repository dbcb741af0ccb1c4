// Threads that wait on a mutex, a condition variable, a future and a timer, for half a second.
#include <chrono>
#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

namespace bank {
class Ledger {
    std::mutex lock;
    std::condition_variable closed;
    bool open = true;

  public:
    [[gnu::noinline]] void post(int entries) {
        while (entries--) {
            std::lock_guard guard(lock);
            std::this_thread::sleep_for(2ms);
        }
    }

    [[gnu::noinline]] void await_close() {
        std::unique_lock guard(lock);
        closed.wait(guard, [this] { return !open; });
    }

    void close() {
        std::lock_guard guard(lock);
        open = false;
        closed.notify_all();
    }
};
} // namespace bank

int main() {
    bank::Ledger ledger;
    std::thread auditor([&] { ledger.await_close(); });
    std::vector<std::future<void>> tellers;
    for (int i = 0; i < 3; i++)
        tellers.push_back(std::async(std::launch::async, [&] { ledger.post(70); }));
    for (auto &teller : tellers)
        teller.get();
    ledger.close();
    auditor.join();
}
