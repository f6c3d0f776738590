// Inference, whichever protocol asks for it.
#pragma once

#include "serve/protocol/service.h"

namespace ingot_tools::serve {

struct GivenInput {
  std::size_t port;  ///< Its place in the signature.
  ingot::Extents shape;
  Bytes bytes;
  std::optional<SharedSlice> shared;  ///< In place of the bytes.

  /// How many values its shape needs.
  std::size_t count() const;
};

struct WantedOutput {
  std::size_t port;
  bool as_bytes = true;      ///< Otherwise in JSON.
  std::int64_t classes = 0;  ///< Asks for so many of the largest, as text.
  std::optional<SharedSlice> shared;
};

struct InferRequest {
  std::shared_ptr<Model> model;
  std::string id;
  std::vector<GivenInput> inputs;
  std::vector<WantedOutput> outputs;
  std::int64_t timeout_microseconds = 0;
  bool is_on_loopback = false;
  std::shared_ptr<const std::atomic<bool>> abandoned;  ///< As in Job.

  /// Fails for a language model.
  explicit InferRequest(std::shared_ptr<Model> model);

  /// Adds an input that has no contents yet. Fails unless the model takes it.
  GivenInput& add_input(std::string_view name, std::string_view datatype, ingot::Extents shape);
  WantedOutput& add_output(std::string_view name);
  void want_all_outputs(bool as_bytes);

  const Port& port_of(const GivenInput& input) const { return model->signature.inputs[input.port]; }
  /// Fails unless the input's shape needs so many values.
  void check_count(const GivenInput& input, std::size_t count) const;
};

struct MadeOutput {
  WantedOutput wanted;
  std::string name;
  ingot::Extents shape;
  ingot::Tensor values;
  std::vector<std::string> classes;  ///< In place of the values, if they are wanted.

  std::string_view datatype() const;
  /// In the protocol's binary form.
  Bytes bytes() const;
};

struct InferResponse {
  std::string model, version, id;
  std::vector<MadeOutput> outputs;
};

/// Throws if the request cannot be queued. Otherwise `done` is called later, on one of the network's threads.
void infer(Service& service, InferRequest request, Done<InferResponse> done);

}  // namespace ingot_tools::serve
