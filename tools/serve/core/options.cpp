#include "serve/core/options.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>

#include "common/command_line.h"

namespace ingot_tools::serve {
namespace {

constexpr std::string_view kUsage =
    R"(Serves models over HTTP and gRPC, in the Open Inference (KServe v2) protocol with Triton's extensions.

  ingot-serve [NAME=]MODEL... [FLAGS]     an engine, an .onnx file, or a language model's folder or name on the hub
  ingot-serve --model-repository=DIR      a Triton model repository
)";

constexpr std::size_t kUsualBufferBytes = 2'000'000'000, kBuffersForRequest = 4;

Action duration(Clock::duration& target, double seconds_each, double least = 0) {
  return [=, &target](std::string_view value) {
    const std::chrono::duration<double> time(seconds_each * parse_number(value, least, 1e7));
    target = std::chrono::duration_cast<Clock::duration>(time);
  };
}

Action megabytes(std::size_t& target, double most) {
  return [=, &target](std::string_view value) { target = 1e6 * parse_number(value, 0.001, most); };
}

template <class T>
Action appended(std::vector<T>& target) {
  return [&](std::string_view value) { target.emplace_back(value); };
}

void choose_devices(Options& options, std::string_view value) {
  options.devices = value == "cuda" ? every_gpu() : std::vector<ingot::Device>();
  if (!options.devices.empty()) return;
  for (const std::string& name : split(value, ',')) options.devices.push_back(ingot::Device::parse(name));
}

/// One machine keeps all the replicas of a range, since an idle one takes no time from the others.
void choose_replicas(Options& options, std::string_view value) {
  const std::vector<std::string> ends = split(value, ':');
  options.replicas = parse_number(ends.back(), 1, 1024);
  if (ends.size() > 2 || parse_number(ends.front(), 1) > *options.replicas)
    fail("{} is neither a count such as 4 nor a range such as 1:8", value);
}

void check_address(std::string_view value) {
  if (value != "local") fail("a cluster needs the ingot-serve of the Python package: pip install 'ingot[serve]'");
}

std::vector<FlagGroup> flags_of(Options& o) {
  const Choices<Control> controls{{"none", Control::none}, {"poll", Control::poll}, {"explicit", Control::on_request}};
  return {
      {"Models",
       {{"model-repository", "DIR", "A Triton model repository. It may be repeated", appended(o.repositories)},
        {"model-control-mode", "MODE", "none (reload on SIGHUP), poll or explicit", choice(o.control, controls)},
        {"repository-poll-secs", "S", "How often poll looks for changes (15)", duration(o.poll_period, 1, 0.01)},
        {"load-model", "NAME", "What explicit starts with, or *. It may be repeated", appended(o.first_models)},
        {"fp16", "", "Build .onnx files in FP16", set(o.fp16)},
        {"trust-plans", "", "Run the stored plans of a stranger's engine, which are code", set(o.trust_plans)},
        {"plugins", "LIBRARY", "Load these plugins first. It may be repeated", appended(o.plugins)}}},
      {"Running",
       {{"device", "DEVICES", "cpu, cuda, or GPUs such as 0,2 (INGOT_DEVICE, else all)", call(choose_devices, o)},
        {"replicas", "N|MIN:MAX", "Of each model. On a cluster, a range scales", call(choose_replicas, o)},
        {"replicas-per-gpu", "N", "Of each model (1)", number(o.replicas_per_gpu, 1, 64)},
        {"threads", "N", "For each replica on the CPU (busy ones share the cores)", number(o.threads, 1, 1024)},
        {"max-batch", "N", "Rows that run together (32, or 8 on the CPU)", number(o.max_batch, 1)},
        {"batch-wait-ms", "MS", "How long a request waits for its batch to fill (0)", duration(o.batch_wait, 1e-3)}}},
      {"Listening",
       {{"host", "ADDRESS", "Where to listen (127.0.0.1)", text(o.host)},
        {"port", "N", "For HTTP (8000). 0 takes free ports", number(o.port, 0, 65534)},
        {"grpc-port", "N", "For gRPC (the one after HTTP's)", number(o.grpc_port, 0, 65535)},
        {"tls-cert", "FILE", "Speak only TLS, with this chain of certificates in PEM", text(o.certificate)},
        {"tls-key", "FILE", "Its private key", text(o.key)},
        {"token-file", "FILE", "Require one of these bearer tokens, which stand one to a line", text(o.token_file)},
        {"allow-shared-memory", "", "Let clients on loopback use system shared memory", set(o.shared_memory)}}},
      {"Limits",
       {{"max-queue", "N", "Requests that may wait for each model (256)", number(o.max_queue, 1)},
        {"max-request-mb", "MB", "Of a request, decompressed too (64)", megabytes(o.max_request_bytes, 2000)},
        {"max-buffers-mb", "MB", "Of all requests and answers at once (2000)", megabytes(o.max_buffer_bytes, 1e7)},
        {"max-connections", "N", "For each protocol (1024)", number(o.max_connections, 1, 1'000'000)},
        {"max-tokens", "N", "Of a prompt and its continuation (8192)", number(o.max_tokens, 2, 1 << 20)},
        {"client-timeout-seconds", "S", "To send or take a megabyte (30)", duration(o.client_timeout, 1, 0.01)},
        {"drain-seconds", "S", "For accepted requests to finish, on stopping (300)", duration(o.drain_time, 1)}}},
      {"Clusters",
       {{"address", "ADDRESS", "Run servers on this Ray cluster, or on auto", check_address},
        {"endpoints-file", "FILE", "Keep their addresses in this file", [](auto) { fail("it needs --address"); }},
        {"supervised", "", "Print the load for each line of input, and stop at its end", set(o.supervised)}}},
  };
}

bool takes_value(const CommandLine& line, std::string_view argument) {
  const auto is_it = [&](const Flag& flag) { return !flag.value.empty() && argument.substr(2) == flag.name; };
  return argument.starts_with("--") &&
         std::ranges::any_of(line.groups, [&](const auto& group) { return std::ranges::any_of(group.flags, is_it); });
}

void add_model(Options& options, const std::string& argument) {
  const std::size_t equals = std::filesystem::exists(argument) ? std::string::npos : argument.find('=');
  const std::string source = argument.substr(equals + 1);
  const std::filesystem::path path = source.substr(0, source.find_last_not_of('/') + 1);
  const std::string own_name = std::filesystem::is_regular_file(path) ? path.stem() : path.filename();
  const std::string name = equals == std::string::npos ? own_name : argument.substr(0, equals);
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '.' || c == '-'; };
  if (name.empty() || name[0] == '.' || !std::ranges::all_of(name, is_plain))
    fail("{:?} cannot name a model in a URL. Give one of letters, digits, _ . and -: NAME={}", name, source);
  if (!options.models.emplace(name, source).second)
    fail("two models are named {:?}. Tell them apart with NAME=FILE", name);
}

void check_together(const Options& options) {
  if (options.models.empty() && options.repositories.empty())
    fail("name a model or give --model-repository. See --help");
  if (options.certificate.empty() != options.key.empty()) fail("TLS needs both --tls-cert and --tls-key");
  if (!options.first_models.empty() && options.control != Control::on_request)
    fail("--load-model needs --model-control-mode=explicit");
  if (options.max_buffer_bytes < kBuffersForRequest * options.max_request_bytes)
    fail("--max-buffers-mb must be at least four times --max-request-mb, to hold a request as it is decoded");
}

}  // namespace

std::optional<Options> parse_options(int argc, char** argv) {
  Options options;
  const CommandLine line{"ingot-serve", kUsage, Syntax::trtexec, flags_of(options)};
  if (const char* device = std::getenv("INGOT_DEVICE"); device != nullptr && *device != '\0')
    choose_devices(options, device);
  for (int i = 1; i < argc; ++i) {
    std::string argument = argv[i];
    if (argument == "--help" || argument == "-h" || argument == "--version") {
      line.run(argc, argv, {});
      return std::nullopt;
    }
    if (takes_value(line, argument) && i + 1 < argc) argument += fmt::format("={}", argv[++i]);
    if (argument.starts_with('-')) {
      line.parse({{argument}});
    } else {
      add_model(options, argument);
    }
  }
  if (options.max_buffer_bytes == 0)
    options.max_buffer_bytes = std::max(kUsualBufferBytes, kBuffersForRequest * options.max_request_bytes);
  check_together(options);
  return options;
}

int core_count() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

std::vector<ingot::Device> every_gpu() {
  std::vector<ingot::Device> gpus;
  for (int i = 0, count = ingot::Device::gpu_count(); i < count; ++i) gpus.push_back(ingot::Device::cuda(i));
  return gpus;
}

}  // namespace ingot_tools::serve
