#include "serve/http/tensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "serve/core/datatypes.h"
#include "serve/http/values.h"

namespace ingot_tools::serve::http {
namespace {

std::optional<SharedSlice> shared_slice_in(const Fields& parameters) {
  const std::optional<std::string> region = parameters.text("shared_memory_region");
  if (!region) return std::nullopt;
  const std::optional<std::int64_t> size = parameters.count("shared_memory_byte_size");
  if (!size) parameters.needs("shared_memory_byte_size", "given");
  return SharedSlice(*region, parameters.count("shared_memory_offset").value_or(0), *size);
}

std::string required_text(const Fields& fields, std::string_view key) {
  if (std::optional<std::string> text = fields.text(key)) return std::move(*text);
  fields.needs(key, "a string");
}

/// Takes any bytes that it has from the front of `binary`.
void read_input(InferRequest& request, const json::value& entry, Bytes& binary, Buffers& buffers) {
  const std::string name = required_text(Fields(entry, "an input"), "name");
  const Fields fields(entry, "input " + excerpt(name)), parameters = fields.object("parameters");
  ingot::Extents shape;
  for (const json::value& size : fields.array("shape")) {
    if (!size.is_int64()) fields.needs("shape", "an array of sizes");
    shape.push_back(size.get_int64());
  }
  GivenInput& input = request.add_input(name, required_text(fields, "datatype"), std::move(shape));
  input.shared = shared_slice_in(parameters);
  const std::optional<std::size_t> size = parameters.count("binary_data_size");
  const bool has_data = fields.find("data") != nullptr;
  if (int{has_data} + int{size.has_value()} + int{input.shared.has_value()} != 1)
    fail("input {:?} needs exactly one of data, binary_data_size and shared_memory_region", name);
  if (size) {
    if (*size > binary.size)
      fail("the binary_data_size of {:?} is {}, but the body has {} left", name, *size, binary.size);
    input.bytes = binary.part(0, *size);
    binary = binary.part(*size, binary.size - *size);
  } else if (has_data) {
    request.check_count(input, count_values(fields.array("data")));
    const ingot::DType dtype = request.port_of(input).dtype;
    input.bytes = buffers.for_request(input.count() * size_of(dtype));
    read_values(fields.array("data"), input.bytes.as_tensor(dtype, input.shape), name);
  }
}

void read_output(InferRequest& request, const json::value& entry, bool as_bytes) {
  const Fields fields(entry, "an output"), parameters = fields.object("parameters");
  WantedOutput& output = request.add_output(required_text(fields, "name"));
  output.as_bytes = parameters.flag("binary_data").value_or(as_bytes);
  output.classes = parameters.count("classification").value_or(0);
  output.shared = shared_slice_in(parameters);
}

/// The body is the only input, and its size gives its shape.
void read_raw(InferRequest& request, const Bytes& body) {
  const Signature& signature = request.model->signature;
  if (signature.inputs.size() != 1) fail("a raw request is only for a model with one input. Describe them in JSON");
  const Port& port = signature.inputs[0];
  ingot::Extents shape = port.shape;
  if (signature.max_batch_size > 0) shape[0] = 1;
  if (std::ranges::count(shape, -1) > 1)
    fail("the size of a raw request cannot tell the free sizes of {}. Give its shape in JSON", port.shape);
  std::int64_t step = size_of(port.dtype);
  for (const std::int64_t size : shape) step *= std::abs(size);
  std::ranges::replace(shape, -1, step == 0 ? 0 : static_cast<std::int64_t>(body.size) / step);
  request.add_input(port.name, datatype_of(port.dtype), std::move(shape)).bytes = body;
  request.want_all_outputs(true);
}

}  // namespace

void read_inference(InferRequest& request, const Bytes& body, std::string_view json_length, Facilities& facilities) {
  std::size_t length = body.size;
  if (!json_length.empty()) {
    const auto [end, error] = std::from_chars(json_length.begin(), json_length.end(), length);
    if (error != std::errc{} || end != json_length.end() || length > body.size)
      fail("{} is {}, but the body has {} bytes", kJsonLength, excerpt(json_length), body.size);
    if (length == 0) return read_raw(request, body);
  }
  const json::value document = parse_json(body.view().substr(0, length), facilities.options.max_request_bytes);
  const Fields fields(document, "the request"), parameters = fields.object("parameters");
  if (fields.find("inputs") == nullptr) fields.needs("inputs", "an array");
  request.id = fields.text("id").value_or("");
  request.timeout_microseconds = parameters.count("timeout").value_or(0);

  Bytes binary = body.part(length, body.size - length);
  for (const json::value& entry : fields.array("inputs")) read_input(request, entry, binary, facilities.buffers);
  if (binary.size > 0) fail("{} bytes at the end of the body belong to no input. Check binary_data_size", binary.size);
  const bool as_bytes = parameters.flag("binary_data_output").value_or(false);
  for (const json::value& entry : fields.array("outputs")) read_output(request, entry, as_bytes);
  if (request.outputs.empty()) request.want_all_outputs(as_bytes);
}

Answer write_inference(const InferResponse& response) {
  Answer answer{.body = {Bytes()}};
  std::string text = "{";
  if (!response.id.empty()) text += fmt::format(R"("id":{},)", json_string(response.id));
  text +=
      fmt::format(R"("model_name":{},"model_version":"{}","outputs":[)", json_string(response.model), response.version);
  for (const MadeOutput& output : response.outputs) {
    text += fmt::format(R"({}{{"name":{},"datatype":"{}","shape":[{}],)", text.ends_with('[') ? "" : ",",
                        json_string(output.name), output.datatype(), fmt::join(output.shape, ","));
    if (const std::optional<SharedSlice>& shared = output.wanted.shared) {
      text += fmt::format(R"("parameters":{{"shared_memory_region":{},"shared_memory_byte_size":{}}})",
                          json_string(shared->region), output.values.bytes());
    } else if (output.wanted.as_bytes) {
      text += fmt::format(R"("parameters":{{"binary_data_size":{}}})", answer.body.emplace_back(output.bytes()).size);
    } else if (output.wanted.classes > 0) {
      text += "\"data\":" + json_text(json::array(output.classes.begin(), output.classes.end()));
    } else {
      write_values(output.values, text += "\"data\":");
    }
    text += '}';
  }
  answer.body[0] = Bytes::of(std::move(text) + "]}");
  if (answer.body.size() > 1) {
    answer.type = "application/octet-stream";
    answer.add_header(kJsonLength, std::to_string(answer.body[0].size));
  }
  return answer;
}

}  // namespace ingot_tools::serve::http
