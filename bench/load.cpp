// Sends one HTTP request over and over to a port on loopback, faster than a Python client can, and prints the figures
// as JSON. Each client has a connection, and sends its next request when the last is answered.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <future>
#include <sstream>
#include <string>
#include <system_error>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr Seconds kWarmUp{1};

ssize_t checked(ssize_t result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

int connect_to(int port) {
  const int server = checked(socket(AF_INET, SOCK_STREAM, 0)), on = 1;
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  checked(connect(server, reinterpret_cast<const sockaddr*>(&address), sizeof address));
  checked(setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on));
  return server;
}

/// Returns the answer's status.
int exchange(int server, std::string_view request, std::string& answer) {
  while (!request.empty()) request.remove_prefix(checked(send(server, request.data(), request.size(), MSG_NOSIGNAL)));
  for (std::size_t filled = 0, whole = SIZE_MAX; filled < whole;) {
    if (filled == answer.size()) answer.resize(2 * filled);
    const ssize_t count = checked(recv(server, &answer[filled], answer.size() - filled, 0));
    if (count == 0) throw std::runtime_error("the server closed a connection");
    const std::string_view so_far(answer.data(), filled += count), length = "Content-Length: ";
    if (const std::size_t end = so_far.find("\r\n\r\n"); end != std::string_view::npos)
      whole = end + 4 + std::stoul(answer.substr(so_far.find("\n" + std::string(length)) + 1 + length.size(), 20));
  }
  return std::stoi(answer.substr(std::string_view("HTTP/1.1 ").size(), 3));
}

struct Tally {
  std::vector<double> milliseconds;  // Of those that were answered with 200.
  std::size_t refused = 0;
};

Tally keep_asking(int port, std::string_view request, Clock::time_point start, Seconds duration) {
  const int server = connect_to(port);
  std::string answer(1 << 16, '\0');
  Tally tally;
  for (Clock::time_point before = Clock::now(), after; before - start < duration; before = after) {
    const int status = exchange(server, request, answer);
    if (status != 200 && status != 503) throw std::runtime_error(answer.substr(0, answer.find('\0')));
    after = Clock::now();
    if (after < start || after - start >= duration) continue;
    if (status == 200) tally.milliseconds.push_back(1000 * Seconds(after - before).count());
    tally.refused += status == 503;
  }
  close(server);
  return tally;
}

void measure(int port, const std::string& request, int clients, Seconds duration) {
  const auto start = Clock::now() + std::chrono::duration_cast<Clock::duration>(kWarmUp);
  std::vector<std::future<Tally>> running;
  for (int i = 0; i < clients; ++i)
    running.push_back(std::async(std::launch::async, keep_asking, port, std::string_view(request), start, duration));
  std::vector<double> times;
  std::size_t refused = 0;
  for (std::future<Tally>& client : running) {
    const Tally tally = client.get();
    times.insert(times.end(), tally.milliseconds.begin(), tally.milliseconds.end());
    refused += tally.refused;
  }
  if (times.empty()) throw std::runtime_error("no request was answered");
  std::ranges::sort(times);
  std::printf("{\"rate\": %f, \"p50\": %f, \"p99\": %f, \"refused\": %zu, \"cores\": %f}\n",
              times.size() / duration.count(), times[times.size() / 2], times[times.size() * 99 / 100], refused,
              1.0 * std::clock() / CLOCKS_PER_SEC / (duration + kWarmUp).count());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) throw std::runtime_error("usage: ingot-load PORT REQUEST_FILE CLIENTS SECONDS");
  const std::ifstream file(argv[2], std::ios::binary);
  if (!file) throw std::runtime_error(std::string("cannot read ") + argv[2]);
  measure(std::stoi(argv[1]), (std::ostringstream() << file.rdbuf()).str(), std::stoi(argv[3]),
          Seconds(std::stod(argv[4])));
} catch (const std::exception& error) {
  std::fprintf(stderr, "ingot-load: %s\n", error.what());
  return 1;
}
