// ingot.tensorrt._bindings: the nvinfer1 layer, under the names of TensorRT's Python module.
#include "binding.h"

NB_MODULE(_bindings, module) {
  using namespace ingot::python;  // NOLINT(google-build-using-namespace)
  nb::set_leak_warnings(false);   // Daemon threads may hold engines to the end.
  module.attr("VERSION") = nb::str("{}.{}.{}").format(NV_TENSORRT_MAJOR, NV_TENSORRT_MINOR, NV_TENSORRT_PATCH);
  define_enumerations(module);
  define_layers(module);
  define_network(module);
  define_builder(module);
  define_runtime(module);
  define_plugins(module);
}
