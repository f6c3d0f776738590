#include "quantisation.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "gil.h"

namespace ingot::python {
namespace {

/// `batches` takes the inputs' names, and gives an iterator over dictionaries of arrays.
Samples samples_from(nb::handle batches, std::span<const TensorInfo> inputs, std::exception_ptr& raised) {
  std::vector<std::string> names;
  for (const TensorInfo& input : inputs) names.push_back(input.name);
  return [batches, names, &raised](const std::function<void(const Tensors&)>& use) {
    const nb::gil_scoped_acquire acquired;
    try {
      for (const nb::handle arrays : batches(names)) {
        const Tensors batch = finished_tensors_of(nb::borrow<nb::dict>(arrays));
        without_gil([&] { use(batch); });
      }
    } catch (const nb::python_error&) {
      raised = std::current_exception();
      throw Error(ErrorCode::cancelled, "the samples raised an exception");
    }
  };
}

}  // namespace

Quantisation quantisation_of(const nb::dict& settings, const std::function<std::vector<TensorInfo>()>& read_inputs,
                             std::exception_ptr& raised) {
  const auto type = nb::cast<std::string>(settings["dtype"]);
  Quantisation quantisation{.dtype = type == type_name(DType::i4) ? DType::i4 : parse_type(type),
                            .ranges = nb::cast<Ranges>(settings["ranges"]),
                            .cache = nb::cast<std::optional<std::filesystem::path>>(settings["cache"]).value_or(""),
                            .method = static_cast<Calibration>(nb::cast<int>(settings["method"])),
                            .max_error = nb::cast<std::optional<double>>(settings["max_error"]),
                            .float_nodes = nb::cast<std::vector<std::string>>(settings["float_nodes"]),
                            .placeholder_scales = nb::cast<bool>(settings["placeholder_scales"])};
  if (const auto percentile = nb::cast<std::optional<double>>(settings["percentile"]))
    quantisation.percentile = *percentile;
  const nb::object samples = settings["samples"];
  if (samples.is_none()) return quantisation;
  const std::vector<TensorInfo> inputs = without_gil(std::cref(read_inputs));
  quantisation.samples = nb::isinstance<nb::callable>(samples)
                             ? samples_from(samples, inputs, raised)
                             : npy_samples(nb::cast<std::filesystem::path>(samples), inputs);
  return quantisation;
}

nb::tuple tuple_of(const QuantisationInfo& info) {
  nb::list layers;
  for (const auto& [node, dtype, error] : info.layers) layers.append(nb::make_tuple(node, type_name(dtype), error));
  nb::dict codes;
  for (const auto& [name, each] : info.codes) codes[nb::cast(name)] = nb::make_tuple(each.scale, each.zero_point);
  return nb::make_tuple(layers, info.ranges, info.has_placeholders, info.error, codes);
}

}  // namespace ingot::python
