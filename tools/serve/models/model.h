#pragma once

#include "serve/models/batcher.h"
#include "serve/models/decoders.h"
#include "serve/models/tokenizer.h"

namespace ingot_tools::serve {

/// What one version of a model is made from.
struct Source {
  std::int64_t version = 1;
  std::filesystem::path file;  ///< An engine or an .onnx file; or a language model's folder, or its name on the hub.
  bool is_language_model = false;
  std::optional<ModelConfig> config;
  std::filesystem::path folder;  ///< Of the configuration.
  std::string stamp;             ///< It changes whenever any of those files does.
};

/// One version of a model, loaded and running. It answers either `infer` or `generate`, and has the members for that
/// one. Any thread may use it, but none of its own may destroy it.
struct Model {
  Model(std::string name, const Source& source, Facilities& facilities);

  std::size_t waiting() const { return batcher ? batcher->waiting() : decoders->waiting(); }

  const std::string name, version, stamp;
  const bool is_configured;
  ModelConfig config;
  Statistics statistics;

  Signature signature;
  std::optional<Batcher> batcher;

  std::optional<Tokenizer> tokenizer;
  std::int64_t most_tokens = 0;
  std::optional<Decoders> decoders;
};

}  // namespace ingot_tools::serve
