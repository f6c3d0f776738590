#include "paths.h"

namespace ingot_tools::exec {
namespace {

/// Until the tensors' names are known, any colon may be the one that ends a name.
void claim_tensor_files(FileClaims& claims, const NamedValues& files) {
  for (const std::string& file : unambiguous_values(files)) check_readable(file);
  for (const std::string& item : files.items) {
    for (std::size_t colon = item.find(':'); colon != std::string::npos; colon = item.find(':', colon + 1)) {
      claims.read(item.substr(colon + 1), fmt::format("a file of --{}", files.flag));
    }
  }
}

void claim_samples_in(FileClaims& claims, const Options::Path& folder) {
  std::error_code not_a_folder;
  for (const auto& entry : std::filesystem::directory_iterator(folder, not_a_folder)) {
    if (lower_case(entry.path().extension().string()) == ".npy") claims.read(entry, "a sample of --calibData");
  }
}

/// Those that only the model can tell of.
void claim_files_of_model(FileClaims& claims, const Options& options) {
  std::vector<Options::Path> weights;
  std::vector<ingot::TensorInfo> inputs;
  try {
    weights = ingot::model_weight_files(options.onnx);
    if (!options.calibration_data.empty()) inputs = ingot::model_inputs(options.onnx);
  } catch (const ingot::Error&) {  // NOLINT(bugprone-empty-catch): the stage that needs the model reports it
  }
  for (const Options::Path& file : weights) claims.read(file, "a file of the model's weights");
  for (const ingot::TensorInfo& input : inputs) {
    claim_samples_in(claims, options.calibration_data / Options::Path(input.name).relative_path());
  }
}

}  // namespace

FileClaims claim_files(const Options& options) {
  FileClaims claims;
  claims.read(options.onnx, "the model");
  claims.read(options.load_engine, "the engine that is loaded");
  for (const auto& [number, pair] : options.pairs) {
    claim_tensor_files(claims, pair.inputs);
    claim_tensor_files(claims, pair.outputs);
  }
  const bool calibrates = !options.calibration_data.empty();
  if (!calibrates) claims.read(options.calibration_cache, "the calibration cache");
  claims.read(options.calibration_data, "the samples of --calibData");
  claim_samples_in(claims, options.calibration_data);

  const std::pair<Options::Path, std::string_view> outputs[] = {{calibrates ? options.calibration_cache : "", "calib"},
                                                                {options.timing_cache, "timingCacheFile"},
                                                                {options.save_engine, "saveEngine"},
                                                                {options.export_output, "exportOutput"},
                                                                {options.export_profile, "exportProfile"},
                                                                {options.export_times, "exportTimes"},
                                                                {options.export_layer_info, "exportLayerInfo"},
                                                                {options.export_report, "exportReport"}};
  bool may_replace = options.dump_raw_bindings;
  for (const auto& [file, flag] : outputs) {
    claims.write(file, fmt::format("the file of --{}", flag));
    may_replace |= std::filesystem::exists(file);
  }
  // Reading a large model once more takes time, which new files give no cause to spend.
  if (may_replace && !options.onnx.empty()) claim_files_of_model(claims, options);
  return claims;
}

}  // namespace ingot_tools::exec
