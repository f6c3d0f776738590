#include "serve/grpc/wire.h"

#include <google/protobuf/io/coded_stream.h>

#include "serve/core/datatypes.h"

namespace ingot_tools::serve::rpc {
namespace {

using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

constexpr std::size_t kLargestOtherMessage = 1 << 20;
constexpr int kMostFields = 1 << 16;  // An empty one takes two bytes to send, and a hundred to hold.
constexpr std::uint32_t kTypeBits = 3, kTypeMask = 7, kVarint = 0, kDelimited = 2;

[[noreturn]] void fail_to_parse() { fail("the message is damaged, or is not this method's"); }

Bytes joined(const grpc::ByteBuffer& message, Buffers& buffers) {
  std::vector<grpc::Slice> slices;
  if (!message.Dump(&slices).ok()) fail_to_parse();
  Bytes bytes = buffers.for_request(message.Length());
  for (char* next = bytes.data(); const grpc::Slice& slice : slices) next = std::copy(slice.begin(), slice.end(), next);
  return bytes;
}

/// Parses all but raw_input_contents, which it returns where they lie.
std::vector<Bytes> parse_around_raw(const Bytes& bytes, inference::ModelInferRequest& message) {
  CodedInputStream stream(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size);
  std::vector<Bytes> raw;
  std::string rest;
  for (int fields = 0; std::cmp_less(stream.CurrentPosition(), bytes.size); ++fields) {
    const int start = stream.CurrentPosition();
    const std::uint32_t tag = stream.ReadTag(), type = tag & kTypeMask;
    std::uint64_t number = 0;
    if (fields == kMostFields || (type != kVarint && type != kDelimited) || !stream.ReadVarint64(&number))
      fail_to_parse();
    if (type == kVarint) continue;  // No field of today's is one.
    if (number > bytes.size || !stream.Skip(number)) fail_to_parse();
    if (tag >> kTypeBits == inference::ModelInferRequest::kRawInputContentsFieldNumber) {
      raw.push_back(bytes.part(stream.CurrentPosition() - number, number));
    } else {
      rest += bytes.view().substr(start, stream.CurrentPosition() - start);
    }
  }
  if (!message.ParseFromString(rest)) fail_to_parse();
  return raw;
}

std::int64_t count_in(const Parameters& parameters, std::string_view name) {
  const auto found = parameters.find(name);
  if (found == parameters.end()) return 0;
  const inference::InferParameter& value = found->second;
  const auto count = value.has_uint64_param() ? static_cast<std::int64_t>(value.uint64_param()) : value.int64_param();
  if (count < 0 || !(value.has_int64_param() || value.has_uint64_param()))
    fail("the parameter \"{}\" must be a whole number of at least 0", name);
  return count;
}

std::optional<SharedSlice> slice_in(const Parameters& parameters) {
  const auto region = parameters.find("shared_memory_region");
  if (region == parameters.end()) return std::nullopt;
  return SharedSlice(region->second.string_param(), count_in(parameters, "shared_memory_offset"),
                     count_in(parameters, "shared_memory_byte_size"));
}

template <class T>
const auto& field_for(const inference::InferTensor::Contents& contents) {
  if constexpr (std::is_same_v<T, bool>) {
    return contents.bool_contents();
  } else if constexpr (std::is_same_v<T, float>) {
    return contents.fp32_contents();
  } else if constexpr (std::is_same_v<T, double>) {
    return contents.fp64_contents();
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return contents.int64_contents();
  } else if constexpr (std::is_same_v<T, std::uint64_t>) {
    return contents.uint64_contents();
  } else if constexpr (std::is_signed_v<T>) {
    return contents.int_contents();
  } else {
    return contents.uint_contents();
  }
}

void read_contents(const InferRequest& request, GivenInput& input, const inference::InferTensor::Contents& contents,
                   Buffers& buffers) {
  const Port& port = request.port_of(input);
  if (widened(port.dtype) != port.dtype)
    fail("input {:?} has 16-bit floats, which go in raw_input_contents", port.name);
  with_element_type(port.dtype, [&]<class T>(T) {
    const auto& values = field_for<T>(contents);
    request.check_count(input, values.size());
    input.bytes = buffers.for_request(values.size() * sizeof(T));
    for (T* next = reinterpret_cast<T*>(input.bytes.data()); const auto value : values) {
      *next = static_cast<T>(value);
      if (*next++ != value && std::is_integral_v<T>)
        fail("input {:?} is {}, which cannot hold {}", port.name, datatype_of(port.dtype), value);
    }
  });
}

/// What comes before the `size` bytes of a field.
grpc::Slice start_of_field(int number, std::size_t size) {
  std::array<std::uint8_t, 16> bytes{};
  std::uint8_t* end = CodedOutputStream::WriteTagToArray(number << kTypeBits | kDelimited, bytes.data());
  end = CodedOutputStream::WriteVarint64ToArray(size, end);
  return {bytes.data(), static_cast<std::size_t>(end - bytes.data())};
}

grpc::Slice lent(const Bytes& bytes) {
  return {bytes.data(), bytes.size, [](void* owner) { delete static_cast<Bytes*>(owner); }, new Bytes(bytes)};
}

}  // namespace

InferRequest read_inference(const grpc::ByteBuffer& bytes, Service& service) {
  inference::ModelInferRequest message;
  const std::vector<Bytes> raw = parse_around_raw(joined(bytes, service.buffers), message);
  InferRequest request(service.repository.find(message.model_name(), message.model_version()));
  request.id = message.id();
  request.timeout_microseconds = count_in(message.parameters(), "timeout");
  std::size_t unshared = 0;
  for (const inference::InferTensor& tensor : message.inputs()) {
    GivenInput& input =
        request.add_input(tensor.name(), tensor.datatype(), {tensor.shape().begin(), tensor.shape().end()});
    input.shared = slice_in(tensor.parameters());
    if (input.shared) continue;
    if (raw.empty()) read_contents(request, input, tensor.contents(), service.buffers);
    if (!raw.empty() && tensor.contents().ByteSizeLong() > 0)
      fail("input {:?} has contents, but a request with raw_input_contents must put all its inputs there",
           tensor.name());
    if (unshared < raw.size()) input.bytes = raw[unshared];
    ++unshared;
  }
  if (!raw.empty() && raw.size() != unshared)
    fail("there are {} raw_input_contents for {} inputs", raw.size(), unshared);
  for (const inference::ModelInferRequest::Output& entry : message.outputs()) {
    WantedOutput& output = request.add_output(entry.name());
    output.classes = count_in(entry.parameters(), "classification");
    output.shared = slice_in(entry.parameters());
  }
  if (request.outputs.empty()) request.want_all_outputs(true);
  return request;
}

grpc::ByteBuffer write_inference(const InferResponse& response, bool is_streamed) {
  inference::ModelInferResponse message;
  message.set_model_name(response.model);
  message.set_model_version(response.version);
  message.set_id(response.id);
  std::vector<grpc::Slice> slices(1);
  for (const MadeOutput& output : response.outputs) {
    inference::InferTensor& tensor = *message.add_outputs();
    tensor.set_name(output.name);
    tensor.set_datatype(output.datatype());
    tensor.mutable_shape()->Assign(output.shape.begin(), output.shape.end());
    const Bytes bytes = output.wanted.shared ? Bytes() : output.bytes();
    slices.push_back(start_of_field(inference::ModelInferResponse::kRawOutputContentsFieldNumber, bytes.size));
    if (bytes.size > 0) slices.push_back(lent(bytes));
  }
  slices[0] = message.SerializeAsString();
  std::size_t size = 0;
  for (const grpc::Slice& slice : slices) size += slice.size();
  if (size > INT32_MAX) fail("the outputs have {} bytes, which is more than a message holds. Use HTTP", size);
  if (is_streamed)
    slices.insert(slices.begin(), start_of_field(inference::ModelStreamInferResponse::kInferResponseFieldNumber, size));
  return {slices.data(), slices.size()};
}

void read_message(const grpc::ByteBuffer& bytes, google::protobuf::Message& message) {
  grpc::Slice whole;
  if (bytes.Length() > kLargestOtherMessage || !bytes.DumpToSingleSlice(&whole).ok() ||
      !message.ParseFromArray(whole.begin(), whole.size()))
    fail_to_parse();
}

grpc::ByteBuffer write_message(const google::protobuf::Message& message) {
  const grpc::Slice whole(message.SerializeAsString());
  return {&whole, 1};
}

}  // namespace ingot_tools::serve::rpc
