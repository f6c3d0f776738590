// ingot._core: the C++ API in plain values. The package around it gives the names, defaults and documentation.
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "quantisation.h"
#include "session.h"
#include "signals.h"

namespace ingot::python {
namespace {

using Bytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Source = std::variant<Bytes, std::filesystem::path>;
using Shapes = std::map<std::string, std::array<Extents, 3>>;
using Unlocked = nb::call_guard<WithoutGil>;

std::span<const std::byte> span_of(const Bytes& bytes) { return std::as_bytes(std::span(bytes.data(), bytes.size())); }

Onnx onnx_of(const Source& source) {
  const auto* bytes = std::get_if<Bytes>(&source);
  return bytes != nullptr ? Onnx(span_of(*bytes)) : Onnx(std::get<std::filesystem::path>(source));
}

// A model's names need not be valid UTF-8.
nb::object text_of(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

nb::list describe(std::span<const TensorInfo> tensors) {
  nb::list described;
  for (const auto& [name, dtype, shape] : tensors) described.append(nb::make_tuple(name, type_name(dtype), shape));
  return described;
}

Tensor private_copy(const Tensor& tensor) {
  if (tensor.device() != Device::cpu()) return tensor.to(Device::cpu());
  Tensor copy(tensor.dtype(), tensor.shape());
  std::copy_n(static_cast<const std::byte*>(tensor.data()), tensor.bytes(), static_cast<std::byte*>(copy.data()));
  return copy;
}

Engine build(const Source& source, const nb::dict& weights, std::string_view device, int precision,
             const nb::dict& quantisation, bool tf32, int sparsity, const std::vector<Shapes>& profiles, int effort,
             const std::optional<std::filesystem::path>& timing_cache, const std::optional<std::string>& engine_cache,
             const nb::callable& progress, std::vector<std::string> fp32_nodes,
             const std::map<std::string, std::string>& io_types, int refitting,
             std::optional<std::size_t> workspace_limit, bool cublas, bool cudnn) {
  BuildOptions options{.device = Device::parse(device),
                       .precision = static_cast<Precision>(precision),
                       .tf32 = tf32,
                       .sparsity = static_cast<Sparsity>(sparsity),
                       .effort = effort,
                       .timing_cache = timing_cache.value_or(""),
                       .engine_cache = engine_cache,
                       .fp32_nodes = std::move(fp32_nodes),
                       .refitting = static_cast<Refitting>(refitting),
                       .workspace_limit = workspace_limit,
                       .cublas = cublas,
                       .cudnn = cudnn};
  for (const Shapes& ranges : profiles) {
    Profile& profile = options.profiles.emplace_back();
    for (const auto& [name, range] : ranges) profile[name] = {range[0], range[1], range[2]};
  }
  for (const auto& [name, type] : io_types) options.io_types[name] = parse_type(type);

  std::exception_ptr raised;  // By the callback, by the samples, or by Ctrl-C.
  options.progress = [&](const Progress& now) {
    const nb::gil_scoped_acquire acquired;
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (!raised) progress(now.phase, now.done, now.total);
    } catch (const nb::python_error&) {
      raised = std::current_exception();
    }
    return !raised;
  };
  if (!quantisation.empty())
    options.quantisation = quantisation_of(quantisation, [&] { return model_inputs(onnx_of(source)); }, raised);
  Onnx onnx = onnx_of(source);
  const Tensors given = finished_tensors_of(weights);
  try {
    return without_gil([&] {
      for (const auto& [name, tensor] : given) onnx.weights[name] = private_copy(tensor);
      return Engine::build(onnx, options);
    });
  } catch (const Error&) {
    if (raised) std::rethrow_exception(raised);
    throw;
  }
}

Engine load(const Source& source, std::optional<std::string_view> device, bool require_matching_plan, bool ignore_plans,
            bool trust_plans) {
  const LoadOptions options{.device = device ? std::optional(Device::parse(*device)) : std::nullopt,
                            .require_matching_plan = require_matching_plan,
                            .ignore_plans = ignore_plans,
                            .trust_plans = trust_plans};
  const auto* bytes = std::get_if<Bytes>(&source);
  return bytes != nullptr ? Engine::load(span_of(*bytes), options)
                          : Engine::load(std::get<std::filesystem::path>(source), options);
}

nb::bytes serialize(const Engine& engine) {
  const std::vector<std::byte> bytes = without_gil([&] { return engine.serialize(); });
  return nb::bytes(bytes.data(), bytes.size());
}

std::vector<Shapes> profiles_of(const Engine& engine) {
  std::vector<Shapes> profiles;
  for (const Profile& profile : engine.profiles()) {
    Shapes& ranges = profiles.emplace_back();
    for (const auto& [name, range] : profile) ranges[name] = {range.min, range.opt, range.max};
  }
  return profiles;
}

nb::list caches_of(const Engine& engine, int profile) {
  nb::list caches;
  for (const auto& [past, present, axis, most_rows, only_appends] : engine.caches(profile))
    caches.append(nb::make_tuple(past, present, axis, most_rows, only_appends));
  return caches;
}

nb::tuple verify(const Engine& engine, const nb::dict& arrays, const std::optional<Source>& source, int profile) {
  const Tensors inputs = finished_tensors_of(arrays);
  const Verification result =
      without_gil([&] { return engine.verify(inputs, source ? onnx_of(*source) : Onnx(), profile); });
  return nb::make_tuple(result.passed, result.error, text_of(result.report), result.fp32_nodes);
}

Engine refit(const Engine& engine, const nb::dict& arrays) {
  const Tensors weights = finished_tensors_of(arrays);
  return without_gil([&] { return engine.refit(weights); });
}

nb::list profile(const Session& session, const nb::dict& arrays) {
  nb::list steps;
  for (const StepTiming& step : session.profile(arrays)) {
    steps.append(nb::make_tuple(text_of(step.name), step.kernel, step.nodes, step.milliseconds, step.floor_milliseconds,
                                step.flops, step.bytes));
  }
  return steps;
}

std::vector<Tokens> generate(Generator& generator, const std::vector<Tokens>& prompts, std::int64_t max_tokens,
                             Tokens stop_tokens, double temperature, std::int64_t top_k, double top_p,
                             std::optional<std::uint64_t> seed, const nb::dict& inputs, const nb::callable& on_token) {
  const auto tell = [&](std::size_t prompt, std::int64_t token) {
    const nb::gil_scoped_acquire acquired;
    return nb::cast<bool>(on_token(prompt, token));
  };
  const GenerateOptions options{max_tokens, std::move(stop_tokens),      temperature, top_k, top_p,
                                seed,       finished_tensors_of(inputs), tell};
  return without_gil([&] { return generator.generate(prompts, options); });
}

// `sink` is never released: the interpreter may be gone before the library is.
void send_log_to(nb::handle sink) {
  LogSink forward = [sink](Severity severity, std::string_view text) {
    const nb::gil_scoped_acquire acquired;
    try {
      sink(static_cast<int>(severity), text_of(text));
    } catch (nb::python_error& error) {
      if (error.matches(PyExc_KeyboardInterrupt)) return PyErr_SetInterrupt();  // For the build to find.
      error.discard_as_unraisable(sink);
    }
  };
  if (sink.inc_ref().is_none()) forward = nullptr;
  without_gil([&] { set_log_sink(forward, Severity::verbose); });
}

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (restore_interruption()) return;
    const nb::object raised =
        nb::module_::import_("ingot.errors").attr("error_for")(static_cast<int>(error.code()), text_of(error.what()));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

void define(nb::module_& module) {
  nb::set_leak_warnings(false);  // Daemon threads may hold engines to the end.
  nb::register_exception_translator(translate);
  module.def("version", version)
      .def("diagnose", diagnose, Unlocked())
      .def(
          "best_device", [] { return Device::best().name(); }, Unlocked())
      .def("send_log_to", send_log_to, nb::arg().none())
      .def("build", build)
      .def("load", load, Unlocked());

  nb::class_<Engine>(module, "Engine")
      .def("save", &Engine::save, Unlocked())
      .def("serialize", serialize)
      .def("device", [](const Engine& engine) { return engine.device().name(); })
      .def("inputs", [](const Engine& engine) { return describe(engine.inputs()); })
      .def("outputs", [](const Engine& engine) { return describe(engine.outputs()); })
      .def("weights", [](const Engine& engine) { return describe(engine.weights()); })
      .def("profiles", profiles_of)
      .def("metadata", &Engine::metadata)
      .def("quantisation", [](const Engine& engine) { return tuple_of(engine.quantisation()); })
      .def("caches", caches_of)
      .def("rows_are_independent", &Engine::rows_are_independent, Unlocked())
      .def("layer_info", &Engine::layer_info)
      .def("explain", [](const Engine& engine, int profile) { return text_of(engine.explain(profile)); })
      .def("verify", verify)
      .def("refit", refit)
      .def(
          "refit", [](const Engine& engine, const Source& source) { return engine.refit(onnx_of(source)); },
          Unlocked());

  nb::class_<Generator>(module, "Generator")
      .def(
          "__init__",
          [](Generator* generator, const Engine& decoder, std::optional<Engine> encoder,
             std::optional<Engine> first_decoder) {
            new (generator) Generator({decoder, std::move(encoder), std::move(first_decoder)});
          },
          Unlocked())
      .def("generate", generate);

  nb::class_<Session>(module, "Session")
      .def(
          "__init__",
          [](Session* session, const Engine& engine, int profile, int threads) {
            new (session) Session(engine, {profile, threads, no_handler_raises});
          },
          Unlocked())
      .def("run", &Session::run)
      .def("enqueue", &Session::enqueue)
      .def("enqueue_into", &Session::enqueue_into)
      .def("output_shapes", &Session::shapes_for)
      .def("wait", &Session::wait, Unlocked())
      .def("profile", profile)
      .def("memory_bytes", &Session::memory_bytes, Unlocked());
}

}  // namespace
}  // namespace ingot::python

NB_MODULE(_core, module) { ingot::python::define(module); }
