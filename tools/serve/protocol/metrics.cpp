#include "serve/protocol/metrics.h"

#include "serve/core/text_file.h"

namespace ingot_tools::serve {
namespace {

struct Sampled {
  std::string labels;
  Counts counts;
  std::uint64_t waiting;
};

struct Family {
  std::string_view name, type, help;
  std::uint64_t (*value)(const Sampled&);
};

std::uint64_t microseconds_of(const Counts::Sum& sum) { return sum.time / std::chrono::microseconds(1); }

constexpr std::array<Family, 9> kFamilies{{
    {"nv_inference_request_success", "counter", "Requests that were answered",
     [](const Sampled& s) { return s.counts.succeeded.count; }},
    {"nv_inference_request_failure", "counter", "Requests that were refused or failed",
     [](const Sampled& s) { return s.counts.failed.count; }},
    {"nv_inference_count", "counter", "Rows that were run", [](const Sampled& s) { return s.counts.row_count(); }},
    {"nv_inference_exec_count", "counter", "Batches that were run",
     [](const Sampled& s) { return s.counts.run_count(); }},
    {"nv_inference_request_duration_us", "counter", "Time that answered requests took",
     [](const Sampled& s) { return microseconds_of(s.counts.succeeded); }},
    {"nv_inference_queue_duration_us", "counter", "Time that requests waited",
     [](const Sampled& s) { return microseconds_of(s.counts.queued); }},
    {"nv_inference_compute_infer_duration_us", "counter", "Time that requests ran, with their transfers",
     [](const Sampled& s) { return microseconds_of(s.counts.computed); }},
    {"nv_inference_pending_request_count", "gauge", "Requests that are waiting",
     [](const Sampled& s) { return s.waiting; }},
    {"ingot_generated_tokens_total", "counter", "Tokens that were generated",
     [](const Sampled& s) { return s.counts.tokens; }},
}};

std::string label_text(std::string_view text) {
  std::string escaped;
  for (const char c : only_utf8(text)) {
    if (c == '\\' || c == '"' || c == '\n') escaped += '\\';
    escaped += c == '\n' ? 'n' : c;
  }
  return escaped;
}

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
}

std::string histogram_of(std::span<const Sampled> models) {
  constexpr std::string_view kName = "ingot_request_seconds";
  std::string text = heading(kName, "histogram", "Time that answered requests took");
  for (const auto& [labels, counts, waiting] : models) {
    for (std::size_t i = 0; i < counts.within.size(); ++i)
      text += fmt::format("{}_bucket{{{},le=\"{}\"}} {}\n", kName, labels, Counts::kBucketSeconds[i], counts.within[i]);
    text +=
        fmt::format("{0}_bucket{{{1},le=\"+Inf\"}} {2}\n{0}_count{{{1}}} {2}\n", kName, labels, counts.succeeded.count);
    text += fmt::format("{}_sum{{{}}} {}\n", kName, labels, microseconds_of(counts.succeeded) / 1e6);
  }
  return text;
}

std::string gauge(std::string_view name, std::string_view help, std::size_t value) {
  return fmt::format("{}{} {}\n", heading(name, "gauge", help), name, value);
}

}  // namespace

std::string metrics_text(const Service& service) {
  std::vector<Sampled> models;
  for (const std::shared_ptr<Model>& model : service.repository.all()) {
    models.emplace_back(fmt::format(R"(model="{}",version="{}")", label_text(model->name), model->version),
                        model->statistics.counts(), model->waiting());
  }
  std::string text;
  for (const Family& family : kFamilies) {
    text += heading(family.name, family.type, family.help);
    for (const Sampled& model : models)
      text += fmt::format("{}{{{}}} {}\n", family.name, model.labels, family.value(model));
  }
  return text + histogram_of(models) +
         gauge("ingot_requests_held", "Requests that are accepted and not yet answered", service.admission.held()) +
         gauge("ingot_buffer_bytes", "Memory that holds requests and answers", service.buffers.lent_bytes());
}

}  // namespace ingot_tools::serve
