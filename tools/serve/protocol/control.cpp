#include "serve/protocol/control.h"

#include "serve/core/datatypes.h"
#include "serve/core/text_file.h"

namespace ingot_tools::serve {
namespace {

void describe_tensor(inference::ModelMetadata::Tensor& tensor, std::string_view name, std::string_view datatype,
                     const ingot::Extents& shape) {
  tensor.set_name(name);
  tensor.set_datatype(datatype);
  tensor.mutable_shape()->Assign(shape.begin(), shape.end());
}

void describe_sum(inference::ModelStatistics::Duration& duration, const Counts::Sum& sum) {
  duration.set_count(sum.count);
  duration.set_ns(std::chrono::nanoseconds(sum.time).count());
}

void describe_statistics(inference::ModelStatistics& statistics, const Model& model) {
  const Counts counts = model.statistics.counts();
  statistics.set_name(model.name);
  statistics.set_version(model.version);
  statistics.set_last_inference(counts.last_request.time_since_epoch() / std::chrono::milliseconds(1));
  statistics.set_inference_count(counts.row_count());
  statistics.set_execution_count(counts.run_count());
  inference::ModelStatistics::Requests& requests = *statistics.mutable_inference_stats();
  describe_sum(*requests.mutable_success(), counts.succeeded);
  describe_sum(*requests.mutable_fail(), counts.failed);
  describe_sum(*requests.mutable_queue(), counts.queued);
  describe_sum(*requests.mutable_compute_infer(), counts.computed);
  // Transfers count as part of the run, and there is no cache, but Triton's tools look for these.
  describe_sum(*requests.mutable_compute_input(), {counts.computed.count});
  describe_sum(*requests.mutable_compute_output(), {counts.computed.count});
  describe_sum(*requests.mutable_cache_hit(), {});
  describe_sum(*requests.mutable_cache_miss(), {});
  for (const auto& [rows, sum] : counts.runs) {
    inference::ModelStatistics::Batches& batches = *statistics.add_batch_stats();
    batches.set_batch_size(rows);
    describe_sum(*batches.mutable_compute_infer(), sum);
  }
}

}  // namespace

inference::ServerMetadata server_metadata(const Service& service) {
  inference::ServerMetadata metadata;
  metadata.set_name("ingot");
  metadata.set_version(ingot::version());
  for (const char* extension :
       {"binary_tensor_data", "classification", "generate", "model_configuration", "model_repository", "statistics"})
    metadata.add_extensions(extension);
  if (service.options.shared_memory) metadata.add_extensions("system_shared_memory");
  return metadata;
}

bool is_model_ready(const Service& service, const inference::Named& model) {
  try {
    service.repository.find(model.name(), model.version());
    return !service.admission.is_closed() && !service.device_has_failed;
  } catch (const Refusal&) {
    if (!service.repository.entries().contains(model.name())) throw;
    return false;
  }
}

inference::ModelMetadata model_metadata(const Service& service, const inference::Named& named) {
  const std::shared_ptr<Model> model = service.repository.find(named.name(), named.version());
  inference::ModelMetadata metadata;
  metadata.set_name(model->name);
  metadata.set_platform(model->config.platform());
  for (const std::shared_ptr<Model>& other : service.repository.all()) {
    if (other == model || (other->name == model->name && named.version().empty()))
      metadata.add_versions(other->version);
  }
  for (const Port& port : model->signature.inputs)
    describe_tensor(*metadata.add_inputs(), port.name, datatype_of(port.dtype), port.shape);
  for (const Port& port : model->signature.outputs)
    describe_tensor(*metadata.add_outputs(), port.name, datatype_of(port.dtype), port.shape);
  if (model->decoders) {
    describe_tensor(*metadata.add_inputs(), "text_input", "BYTES", {1});
    describe_tensor(*metadata.add_outputs(), "text_output", "BYTES", {1});
  }
  return metadata;
}

inference::AllStatistics model_statistics(const Service& service, const inference::Named& named) {
  const std::shared_ptr<Model> found =
      named.name().empty() ? nullptr : service.repository.find(named.name(), named.version());
  inference::AllStatistics all;
  for (const std::shared_ptr<Model>& model : service.repository.all()) {
    if (!found || model == found || (model->name == found->name && named.version().empty()))
      describe_statistics(*all.add_model_stats(), *model);
  }
  return all;
}

inference::Index repository_index(const Service& service, bool only_ready) {
  inference::Index index;
  for (const auto& [name, entry] : service.repository.entries()) {
    inference::Index::Entry row;
    row.set_name(only_utf8(name));
    row.set_reason(only_utf8(entry.failure));
    row.set_state(entry.is_loading ? "LOADING" : "UNAVAILABLE");
    if (entry.versions.empty() && !only_ready) *index.add_models() = row;
    row.set_state("READY");
    for (const auto& [number, model] : entry.versions) {
      row.set_version(model->version);
      *index.add_models() = row;
    }
  }
  return index;
}

void load_model(Service& service, const inference::LoadRequest& request) {
  if (!request.parameters().empty()) {
    fail("a model is loaded only as it stands in the repository, so the parameter {} is refused",
         excerpt(request.parameters().begin()->first));
  }
  service.repository.load(request.model_name());
}

void refuse_cuda_shared_memory() { fail("CUDA shared memory is not supported. Use system shared memory"); }

}  // namespace ingot_tools::serve
