// What the ONNX parser and the parser that refits have in common.
#pragma once

#include <onnx/onnx_pb.h>

#include <deque>

#include "NvOnnxParser.h"
#include "common/values.h"

namespace ingot::nv {

struct ParserError final : nvonnxparser::IParserError {
  ParserError(nvonnxparser::ErrorCode given, std::string text) : kind(given), message(std::move(text)) {}
  nvonnxparser::ErrorCode code() const override { return kind; }
  const char* desc() const override { return message.c_str(); }
  int node() const override { return index; }
  const char* nodeName() const override { return name.c_str(); }
  const char* nodeOperator() const override { return op.c_str(); }

  nvonnxparser::ErrorCode kind;
  std::string message, name, op;
  int index = -1;
};

inline Onnx onnx_of(const void* model, std::size_t size, const char* path) {
  return Onnx({static_cast<const std::byte*>(model != nullptr ? model : ""), model != nullptr ? size : 0},
              path != nullptr ? path : "");
}

template <class Interface>
class ReadsModels : public Interface {
 public:
  int getNbErrors() const noexcept override { return static_cast<int>(errors_.size()); }
  const ParserError* getError(int index) const noexcept override {
    return index >= 0 && index < getNbErrors() ? &errors_[index] : nullptr;
  }
  void clearErrors() noexcept override { errors_.clear(); }

  bool loadModelProto(const void* model, std::size_t size, const char* path) noexcept override {
    return guarded("loadModelProto", [&] {
      if (model == nullptr || size > INT32_MAX || !loaded_.ParseFromArray(model, static_cast<int>(size)))
        fail("the bytes are not an ONNX model");
      path_ = path != nullptr ? path : "";
    });
  }

  bool loadInitializer(const char* name, const void* data, std::size_t size) noexcept override {
    return guarded("loadInitializer", [&] {
      auto& all = *loaded_.mutable_graph()->mutable_initializer();
      const auto weights = std::ranges::find(all, text_of(name), &onnx::TensorProto::name);
      if (weights == all.end()) fail("the model of loadModelProto has no initialiser named '{}'", name);
      weights->clear_data_location();
      weights->clear_external_data();
      weights->set_raw_data(static_cast<const char*>(data), size);
    });
  }

 protected:
  /// Calls `read` with the model that was loaded.
  template <class Read>
  void read_loaded(Read read) {
    if (loaded_.ByteSizeLong() > INT32_MAX) fail("the model is over 2 GB. Leave its weights in a file beside it");
    const std::string bytes = std::exchange(loaded_, {}).SerializeAsString();
    read(onnx_of(bytes.data(), bytes.size(), path_.c_str()));
  }

  std::deque<ParserError> errors_;

 private:
  onnx::ModelProto loaded_;
  std::string path_;
};

}  // namespace ingot::nv
