#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ingot/device.h"

namespace ingot_tools::serve {

using Clock = std::chrono::steady_clock;

enum class Control {
  none,       ///< Every model is loaded, and read again on SIGHUP.
  poll,       ///< And whenever its files change.
  on_request  ///< Clients load and unload a repository's models.
};

/// The command line. docs/serving.md describes each flag.
struct Options {
  std::map<std::string, std::string> models;  ///< Files, folders or names on the hub, by the name that is served.
  std::vector<std::filesystem::path> repositories;
  Control control = Control::none;
  std::vector<std::string> first_models;
  Clock::duration poll_period = std::chrono::seconds(15);
  std::vector<std::string> plugins;
  bool fp16 = false, trust_plans = false;

  std::vector<ingot::Device> devices;  ///< Empty if each model is to run where it does by default.
  std::optional<int> replicas;
  int replicas_per_gpu = 1, threads = 0;
  std::optional<std::int64_t> max_batch;
  Clock::duration batch_wait{};

  std::string host = "127.0.0.1";
  int port = 8000;
  std::optional<int> grpc_port;
  std::filesystem::path certificate, key, token_file;
  bool shared_memory = false;

  std::size_t max_queue = 256, max_connections = 1024;
  std::size_t max_request_bytes = 64'000'000, max_buffer_bytes = 0;
  std::int64_t max_tokens = 8192;
  Clock::duration client_timeout = std::chrono::seconds(30), drain_time = std::chrono::seconds(300);
  bool supervised = false;

  static constexpr std::size_t kMostHeaderBytes = 16 << 10;
  /// How long a connection that has been used may lie idle.
  Clock::duration idle_timeout() const { return 10 * client_timeout; }
};

/// Gives nothing if it has answered --help or --version. Throws for a mistake.
std::optional<Options> parse_options(int argc, char** argv);

/// Those that this process may run on.
int core_count();
/// As many as there are, which may be none.
std::vector<ingot::Device> every_gpu();

}  // namespace ingot_tools::serve
