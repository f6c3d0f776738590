// ingot-serve: starts the servers, loads the models, and then follows signals until it has drained.
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

#include "common/plugins.h"
#include "serve/grpc/server.h"
#include "serve/http/server.h"

namespace ingot_tools::serve {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 50ms;
/// After a drain, requests that are already on their way get so long to be told 503 rather than find nobody there.
constexpr auto kLastCall = 500ms;
constexpr int kPortTakenStatus = EADDRINUSE;

/// A line that programs read.
void announce_line(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

/// Nothing is unwound, since a model may be half built or a run may never end.
[[noreturn]] void leave(int status, std::string_view complaint = {}) {
  if (!complaint.empty()) std::fputs(fmt::format("ingot-serve: {}\n", complaint).c_str(), stderr);
  std::fflush(nullptr);
  std::_Exit(status);
}

/// Call it before any thread starts, so that none is interrupted.
int take_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  return signalfd(-1, &signals, SFD_CLOEXEC);
}

void allow_many_files() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

class Program {
 public:
  Program(const Options& options, int signals)
      : options_(options),
        watched_{{{signals, POLLIN}, {options.supervised ? STDIN_FILENO : -1, POLLIN}}},
        service_(options),
        http_(service_),
        grpc_(service_, http_.host(), options.grpc_port.value_or(options.port == 0 ? 0 : options.port + 1)) {}

  [[noreturn]] void run() {
    if (!http_.is_on_loopback() && options_.token_file.empty())
      warn("Anyone who can reach {} may use this server. See --token-file and --tls-cert", options_.host);
    service_.loader.post([this] { start_models(); });
    while (!service_.admission.is_closed()) tick();
    drain();
  }

 private:
  void start_models() {
    if (!refresh(false)) leave(EXIT_FAILURE);
    service_.has_started = true;
    const std::string address = host_and_port(options_.host, http_.port());
    announce_line(
        fmt::format("Listening for HTTP on {} and gRPC on {}", address, host_and_port(options_.host, grpc_.port())));
    for (const auto& [name, entry] : service_.repository.entries()) {
      if (!entry.versions.empty())
        announce_line(fmt::format("Serving {}://{}/v2/models/{}", service_.identity ? "https" : "http", address, name));
    }
  }

  bool refresh(bool only_settled) {
    try {
      return service_.repository.refresh(only_settled);
    } catch (const std::exception& error) {
      print(ingot::Severity::error, error.what());
      return false;
    }
  }

  void tick() {
    poll(watched_.data(), watched_.size(), kTick.count());
    if (watched_[0].revents != 0) obey_signal();
    if (watched_[1].revents != 0) answer_supervisor();
    if (service_.device_has_failed) service_.admission.close();
    grpc_.cancel_late_calls();
    service_.repository.free_retired();
    if (options_.control == Control::poll && Clock::now() >= next_poll_.load()) {
      next_poll_ = Clock::time_point::max();
      service_.loader.post([this] {
        refresh(true);
        next_poll_ = Clock::now() + options_.poll_period;
      });
    }
  }

  void obey_signal() {
    signalfd_siginfo signal{};
    if (read(watched_[0].fd, &signal, sizeof signal) <= 0) return;
    if (signal.ssi_signo == SIGHUP)
      return service_.loader.post(
          [this] { announce_line(refresh(false) ? "Reloaded" : "Reloaded all but those that failed"); });
    // Supervisors repeat SIGTERM, so only Ctrl-C cuts a drain short.
    if (signal.ssi_signo == SIGINT && service_.admission.is_closed()) leave(128 + SIGINT);
    service_.admission.close();
  }

  void answer_supervisor() {
    char byte = 0;
    if (read(STDIN_FILENO, &byte, 1) <= 0) {
      watched_[1].fd = -1;
      service_.admission.close();
    } else if (byte == '\n') {
      announce_line(fmt::format("Holding {:.2f} requests on average", service_.admission.take_mean_held()));
    }
  }

  [[noreturn]] void drain() {
    announce_line(fmt::format("Stopping. Requests still to answer: {}", service_.admission.held()));
    for (const Clock::time_point end = Clock::now() + options_.drain_time; service_.admission.held() > 0; tick()) {
      if (Clock::now() > end)
        leave(EXIT_FAILURE,
              fmt::format("--drain-seconds passed with {} requests unanswered", service_.admission.held()));
    }
    http_.stop_accepting();
    const Clock::time_point end = Clock::now() + kLastCall;
    grpc_.shut_down(kLastCall);
    while (http_.connections() > 0 && Clock::now() < end) tick();
    if (service_.device_has_failed) leave(EXIT_FAILURE, "a device has failed, so this process must be replaced");
    leave(EXIT_SUCCESS);
  }

  const Options& options_;
  std::array<pollfd, 2> watched_;
  Service service_;
  http::Server http_;
  rpc::Server grpc_;
  std::atomic<Clock::time_point> next_poll_;
};

}  // namespace
}  // namespace ingot_tools::serve

int main(int argc, char** argv) {
  using namespace ingot_tools::serve;  // NOLINT(google-build-using-namespace)
  const int signals = take_signals();
  allow_many_files();
  try {
    const std::optional<Options> options = parse_options(argc, argv);
    if (!options) return EXIT_SUCCESS;
    if (!options->plugins.empty()) ingot_tools::load_plugins(options->plugins, false);
    Program(*options, signals).run();
  } catch (const PortTaken& error) {
    leave(kPortTakenStatus, error.what());
  } catch (const std::exception& error) {
    leave(EXIT_FAILURE, error.what());
  }
}
