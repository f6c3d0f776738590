#include "onnx/files.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fstream>
#include <functional>

#include "base/fail.h"
#include "base/number.h"
#include "base/platform/compiler.h"
#include "onnx/import.h"
#include "onnx/rule/element_types.h"
#include "onnx/rule/limits.h"

namespace ingot::importer {
namespace {

namespace fs = std::filesystem;

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

constexpr std::size_t kHeadBytes = 64;

/// Enough of a file to tell what kind it is.
std::string head_of(const File& file) {
  return std::string(as_text(file.read(0, std::min(file.size(), kHeadBytes)).bytes));
}

/// Refuses the files that downloads and mix-ups leave where a model or its weights should be.
void refuse_impostor(const fs::path& file, std::string_view content) {
  static constexpr std::pair<std::string_view, std::string_view> kSignatures[] = {
      {"version https://git-lfs", "a Git LFS pointer, not the real file: run `git lfs pull` or download it again"},
      {"<!doctype html", "an HTML page: download the raw file, not the page that shows it"},
      {"<html", "an HTML page: download the raw file, not the page that shows it"},
      {"pk\x03\x04", "a ZIP archive, perhaps a PyTorch checkpoint: export the model to ONNX first"},
      {"ftrt", "a TensorRT engine: give Ingot the ONNX model that it was built from"},
      {"ingot", "an Ingot engine, not an ONNX model: load it instead of building it"},
  };
  std::string head(content.substr(0, kHeadBytes));
  std::ranges::transform(head, head.begin(), [](unsigned char c) { return std::tolower(c); });
  head.erase(0, head.find_first_not_of(" \t\r\n\x89"));
  for (const auto& [signature, verdict] : kSignatures) {
    if (head.starts_with(signature)) fail(ErrorCode::invalid_model, "{} is {}", file.string(), verdict);
  }
}

/// Streams the file, so that memory holds one copy of its weights at a time.
bool parse(const fs::path& file, google::protobuf::MessageLite& message) {
  std::ifstream stream(file, std::ios::binary);
  return message.ParseFromIstream(&stream);
}

struct Layout {
  DType dtype;
  Extents shape;
  std::int64_t count = 1;

  Layout(std::int64_t code, Extents extents) : dtype(element_type(code)), shape(std::move(extents)) {
    if (std::ssize(shape) > kMaxRank) fail(ErrorCode::unsupported, "a tensor's rank is over the limit of {}", kMaxRank);
    for (const std::int64_t extent : shape) {
      if (extent < 0 || platform::multiply_overflows(count, extent, count) || count > (std::int64_t{1} << 48)) {
        fail(ErrorCode::invalid_model, "a tensor has the impossible dimension {}", extent);
      }
    }
  }
  explicit Layout(const onnx::TensorProto& proto)
      : Layout(proto.data_type(), {proto.dims().begin(), proto.dims().end()}) {}

  /// Files pack the types that are narrower than a byte.
  std::size_t stored_bytes() const { return (count * bit_width(dtype) + 7) / 8; }
};

Tensor unpack(const Layout& layout, std::span<const std::byte> bytes) {
  Tensor tensor(layout.dtype, layout.shape);
  const int bits = bit_width(layout.dtype);
  const bool extend_sign = is_integer(layout.dtype) && is_signed(layout.dtype);
  const auto values = tensor.values<std::int8_t>();
  for (std::int64_t i = 0; i < layout.count; ++i) {
    const int code = (static_cast<int>(bytes[i * bits / 8]) >> (i * bits % 8)) & ((1 << bits) - 1);
    values[i] = static_cast<std::int8_t>(extend_sign && code >> (bits - 1) ? code - (1 << bits) : code);
  }
  return tensor;
}

/// Shares the bytes if they have an owner and are aligned.
Tensor from_bytes(const onnx::TensorProto& proto, const SharedBytes& data) {
  const Layout layout(proto);
  if (data.bytes.size() != layout.stored_bytes()) {
    fail(ErrorCode::invalid_model, "tensor '{}' holds {} bytes, but its shape needs {}", proto.name(),
         data.bytes.size(), layout.stored_bytes());
  }
  if (bit_width(layout.dtype) < 8) return unpack(layout, data.bytes);
  if (data.owner && layout.count > 0 &&
      reinterpret_cast<std::uintptr_t>(data.bytes.data()) % size_of(layout.dtype) == 0) {
    return Tensor::borrow(const_cast<std::byte*>(data.bytes.data()), layout.dtype, layout.shape, Device::cpu(),
                          data.owner);
  }
  Tensor tensor(layout.dtype, layout.shape);
  std::ranges::copy(data.bytes, static_cast<std::byte*>(tensor.data()));
  return tensor;
}

/// The typed fields hold each element, or each packed byte, in the low bytes of a wider number.
template <class Field>
std::string low_bytes(const Field& field, std::size_t size) {
  std::string bytes(field.size() * size, '\0');
  for (int i = 0; i < field.size(); ++i) std::memcpy(&bytes[i * size], &field[i], size);
  return bytes;
}

std::string typed_bytes(const onnx::TensorProto& proto) {
  const DType dtype = element_type(proto.data_type());
  switch (dtype) {
    case DType::f32:
      return low_bytes(proto.float_data(), 4);
    case DType::f64:
      return low_bytes(proto.double_data(), 8);
    case DType::i64:
      return low_bytes(proto.int64_data(), 8);
    case DType::u32:
    case DType::u64:
      return low_bytes(proto.uint64_data(), size_of(dtype));
    default:
      return low_bytes(proto.int32_data(), size_of(dtype));
  }
}

std::size_t byte_count(const std::string& text) {
  std::size_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail(ErrorCode::invalid_model, "'{}' is not an offset or length of external data", text);
  }
  return count;
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

void remove_inputs(onnx::GraphProto& graph, const Tensors& weights) {
  auto& inputs = *graph.mutable_input();
  const auto is_weight = [&](const onnx::ValueInfoProto& input) { return weights.contains(input.name()); };
  inputs.erase(std::remove_if(inputs.begin(), inputs.end(), is_weight), inputs.end());
}

onnx::ModelProto read_model(const Onnx& source) {
  const bool is_file = source.bytes.data() == nullptr;
  const std::string name = source.file.empty() ? "the model's data" : source.file.string();
  const std::size_t size = is_file ? File(source.file).size() : source.bytes.size();
  const std::string head =
      is_file ? head_of(File(source.file)) : std::string(as_text(source.bytes).substr(0, kHeadBytes));
  refuse_impostor(name, head);
  if (head.empty()) fail(ErrorCode::invalid_model, "{} is empty: download or export it again", name);
  onnx::ModelProto model;
  const bool parsed = is_file ? parse(source.file, model)
                              : size <= INT32_MAX && model.ParseFromArray(source.bytes.data(), static_cast<int>(size));
  // A model starts with its IR version and ends with its opsets, so a file that lacks only the second was cut.
  if (parsed && model.has_graph() && model.opset_import_size() > 0) {
    remove_inputs(*model.mutable_graph(), source.weights);
    return model;
  }
  if (head.front() == '\x08' && model.ir_version() > 0) {
    fail(ErrorCode::invalid_model, "{} is cut short or damaged ({} bytes): download or export it again", name, size);
  }
  fail(ErrorCode::invalid_model, "{} is not an ONNX model", name);
}

TensorReader::TensorReader(const fs::path& file) {
  if (file.empty()) return;
  std::error_code reported_on_use;
  folder_ = fs::weakly_canonical(fs::absolute(file).parent_path(), reported_on_use);
  real_folder_ = fs::weakly_canonical(fs::absolute(file), reported_on_use).parent_path();
}

fs::path TensorReader::weights_file(const std::string& location) const {
  if (folder_.empty() || real_folder_.empty()) {
    fail(ErrorCode::invalid_argument, "the model keeps weights in '{}': give its path, so that they can be found",
         location);
  }
  const fs::path written = (folder_ / location).lexically_normal();
  std::error_code error;
  fs::path real = fs::weakly_canonical(written, error);
  if (error || !lies_in(written, folder_) || !(lies_in(real, folder_) || lies_in(real, real_folder_))) {
    fail(ErrorCode::invalid_model, "the weights file '{}' is outside the model's folder: move it beside the model",
         location);
  }
  if (!fs::is_regular_file(real, error)) {
    fail(ErrorCode::io, "the weights file {} is missing: it must be copied along with the model", written.string());
  }
  return real;
}

// Each tensor has memory of its own, which is freed as soon as a pass replaces it. The file is not kept open, since a
// model may have one for each of thousands of tensors.
SharedBytes TensorReader::read_external(const std::string& location, std::size_t offset, std::size_t length,
                                        const std::string& name) {
  const File file(weights_file(location));
  const File::Version first_seen = versions_.try_emplace(location, file.version()).first->second;
  if (const std::size_t size = file.size(); offset > size || length > size - offset) {
    refuse_impostor(location, head_of(file));
    fail(ErrorCode::invalid_model,
         "the weights file '{}' is cut short: it has {} bytes, and '{}' needs {} from byte {}", location, size, name,
         length, offset);
  }
  SharedBytes bytes = file.read(offset, length);
  if (file.version() != first_seen) {
    fail(ErrorCode::io, "the weights file '{}' changed while it was being read: build again once it is written",
         location);
  }
  return bytes;
}

SharedBytes TensorReader::external_bytes(const onnx::TensorProto& proto) {
  std::string location;
  std::size_t offset = 0, length = Layout(proto).stored_bytes();
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = byte_count(entry.value());
    if (entry.key() == "length") length = byte_count(entry.value());
  }
  SharedBytes& bytes = already_read_[{location, offset, length}];
  if (!bytes.owner) bytes = read_external(location, offset, length, proto.name());
  return bytes;
}

Tensor TensorReader::read(const onnx::TensorProto& proto) {
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) return from_bytes(proto, external_bytes(proto));
  if (proto.has_raw_data()) return from_bytes(proto, {std::as_bytes(std::span(proto.raw_data()))});
  const std::string bytes = typed_bytes(proto);
  return from_bytes(proto, {std::as_bytes(std::span(bytes))});
}

Tensor TensorReader::take(onnx::TensorProto& proto) {
  if (!proto.has_raw_data() || proto.data_location() == onnx::TensorProto::EXTERNAL) return read(proto);
  const std::shared_ptr<std::string> bytes(proto.release_raw_data());
  return from_bytes(proto, {std::as_bytes(std::span(*bytes)), bytes});
}

Tensor TensorReader::read(const onnx::SparseTensorProto& proto) {
  const Tensor values = read(proto.values()), indices = read(proto.indices()).to(DType::i64);
  const Layout layout(proto.values().data_type(), {proto.dims().begin(), proto.dims().end()});
  // Each value has either one position in the flat tensor or one coordinate for each axis.
  const Extents radices = indices.shape().size() == 1 ? Extents{layout.count} : layout.shape;
  if (indices.count() != values.count() * std::ssize(radices)) {
    fail(ErrorCode::invalid_model, "sparse tensor '{}' has the wrong number of indices", proto.values().name());
  }
  Tensor dense(layout.dtype, layout.shape);
  auto* target = static_cast<std::byte*>(dense.data());
  std::fill_n(target, dense.bytes(), std::byte{0});
  const std::size_t size = size_of(layout.dtype);
  auto index = indices.values<const std::int64_t>().begin();
  for (std::int64_t i = 0; i < values.count(); ++i) {
    std::int64_t position = 0;
    for (const std::int64_t radix : radices) {
      if (*index < 0 || *index >= radix) {
        fail(ErrorCode::invalid_model, "sparse tensor '{}' has an index out of range", proto.values().name());
      }
      position = position * radix + *index++;
    }
    std::copy_n(static_cast<const std::byte*>(values.data()) + i * size, size, target + position * size);
  }
  return dense;
}

}  // namespace ingot::importer

ingot::Tensor ingot::read_onnx_tensor(const std::filesystem::path& file) {
  importer::refuse_impostor(file, importer::head_of(File(file)));
  onnx::TensorProto proto;
  if (!importer::parse(file, proto) || proto.data_type() == 0) {
    fail(ErrorCode::invalid_argument, "{} is cut short or is not an ONNX tensor", file.string());
  }
  return importer::TensorReader(file).take(proto);
}
