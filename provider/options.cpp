#include "options.h"

#include <flatbuffers/flatbuffers.h>
#include <ingot/text.h>

#include <charconv>
#include <fstream>
#include <ranges>
#include <sstream>

namespace ingot::provider {
namespace {

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (const auto part : std::views::split(text, separator)) {
    if (const auto word = trimmed({part.begin(), part.end()}); !word.empty()) parts.emplace_back(word);
  }
  return parts;
}

std::int64_t number_in(std::string_view text, std::string_view option) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) fail("{} needs a whole number, not '{}'", option, text);
  return number;
}

/// Each is taken once, so that those which are left over can be refused.
class Given {
 public:
  explicit Given(const OrtSessionOptions& session) {
    OrtKeyValuePairs* entries = nullptr;
    Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(&session, &entries));
    constexpr std::string_view kPrefix = "ep.ingotexecutionprovider.";
    for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
      if (key.starts_with(kPrefix)) values_[key.substr(kPrefix.size())] = trimmed(value);
    }
  }

  std::string text(const std::string& name) {
    const auto entry = values_.extract(name);
    return entry ? entry.mapped() : "";
  }
  std::optional<std::int64_t> number(const std::string& name) {
    const std::string value = text(name);
    return value.empty() ? std::nullopt : std::optional(number_in(value, name));
  }
  bool flag(const std::string& name) {
    std::string value = text(name);
    std::ranges::transform(value, value.begin(), [](unsigned char c) { return std::tolower(c); });
    if (value == "1" || value == "true") return true;
    if (!value.empty() && value != "0" && value != "false") fail("{} must be True or False, not '{}'", name, value);
    return false;
  }
  void check_none_left() const {
    if (!values_.empty()) fail("{} has no option named {}", kName, values_.begin()->first);
  }

 private:
  std::map<std::string, std::string> values_;
};

/// Each list is as in "a:1x3,b:1". A name that comes again starts another profile.
std::vector<Profile> profiles_in(Given& given) {
  std::vector<Profile> profiles;
  for (const auto& [option, end] : {std::pair{"trt_profile_min_shapes", &ShapeRange::min},
                                    {"trt_profile_opt_shapes", &ShapeRange::opt},
                                    {"trt_profile_max_shapes", &ShapeRange::max}}) {
    std::map<std::string, std::size_t> seen;
    for (const std::string& item : split(given.text(option), ',')) {
      const std::size_t colon = item.rfind(':');
      if (colon == std::string::npos) fail("{} needs NAME:1x2x3, not '{}'", option, item);
      const std::string name = item.substr(0, colon);
      profiles.resize(std::max(profiles.size(), ++seen[name]));
      for (const std::string& extent : split(item.substr(colon + 1), 'x'))
        (profiles[seen[name] - 1][name].*end).push_back(number_in(extent, option));
    }
  }
  for (const auto& [name, range] : profiles | std::views::join) {
    if (range.min.size() != range.opt.size() || range.opt.size() != range.max.size())
      fail("the three trt_profile options must each give '{}' a shape, of one rank", name);
  }
  return profiles;
}

/// What ONNX Runtime's write_calibration_table() writes: a table with one list, of tables of two strings.
Ranges ranges_in_flatbuffer(const std::string& bytes) {
  using flatbuffers::Table;
  constexpr flatbuffers::voffset_t kFirst = 4, kSecond = 6;
  const auto* start = reinterpret_cast<const std::uint8_t*>(bytes.data());
  flatbuffers::Verifier verifier(start, bytes.size());
  const auto require = [](bool holds) {
    if (!holds)
      fail("the calibration table is not ONNX Runtime's. For TensorRT's, set trt_int8_use_native_calibration_table");
  };
  const auto text = [&](const Table& entry, flatbuffers::voffset_t field) {
    require(entry.VerifyOffsetRequired(verifier, field));
    const auto* found = entry.GetPointer<const flatbuffers::String*>(field);
    require(verifier.VerifyString(found));
    return found->str();
  };
  require(verifier.VerifyOffset(0) != 0);
  const Table& root = *flatbuffers::GetRoot<Table>(start);
  require(root.VerifyTableStart(verifier) && root.VerifyOffsetRequired(verifier, kFirst));
  const auto* entries = root.GetPointer<const flatbuffers::Vector<flatbuffers::Offset<Table>>*>(kFirst);
  require(verifier.VerifyVector(entries));
  Ranges ranges;
  for (const Table* entry : *entries) {
    require(entry->VerifyTableStart(verifier));
    require(static_cast<bool>(std::istringstream(text(*entry, kSecond)) >> ranges[text(*entry, kFirst)]));
    verifier.EndTable();
  }
  return ranges;
}

std::optional<Quantisation> quantisation_in(Given& given, const std::filesystem::path& folder) {
  const bool is_native = given.flag("trt_int8_use_native_calibration_table");
  const std::string name = given.text("trt_int8_calibration_table_name");
  if (!given.flag("trt_int8_enable") || name.empty()) return std::nullopt;  // A Q/DQ model needs neither.
  std::ifstream file(folder / name, std::ios::binary);
  if (!file) fail("cannot read the calibration table {}", (folder / name).string());
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  return Quantisation{.ranges = is_native ? parse_calibration_cache(bytes) : ranges_in_flatbuffer(bytes)};
}

void read_caches(Given& given, BuildOptions& build) {
  const std::filesystem::path folder = given.text("trt_engine_cache_path"), own = given.text("trt_timing_cache_path");
  if (given.flag("trt_engine_cache_enable")) build.engine_cache = folder.empty() ? "." : folder;
  if (given.flag("trt_timing_cache_enable")) {
    build.timing_cache = (own.empty() ? folder : own) / "ingot.timing";
    create_directories(absolute(build.timing_cache).parent_path());
  }
  build.quantisation = quantisation_in(given, folder);
}

void refuse_or_ignore_the_rest(Given& given) {
  for (const auto& [name, reason] : {std::pair{"trt_dla_enable", "Ingot has no DLA back end"},
                                     {"trt_engine_decryption_enable", "cached engines are not encrypted"},
                                     {"trt_weight_stripped_engine_enable", "cached engines hold their weights"},
                                     {"trt_dump_ep_context_model", "use trt_engine_cache_enable"}}) {
    if (given.flag(name)) fail("{} is not supported: {}", name, reason);
  }
  if (!given.text("trt_extra_plugin_lib_paths").empty())
    fail("trt_extra_plugin_lib_paths is not supported: load the libraries before making the session");
  for (const char* name : {"device_id",
                           "has_user_compute_stream",
                           "trt_auxiliary_streams",
                           "trt_build_heuristics_enable",
                           "trt_context_memory_sharing_enable",
                           "trt_cuda_graph_enable",
                           "trt_detailed_build_log",
                           "trt_dla_core",
                           "trt_dump_subgraphs",
                           "trt_engine_cache_prefix",
                           "trt_engine_decryption_lib_path",
                           "trt_engine_hw_compatible",
                           "trt_ep_context_embed_mode",
                           "trt_ep_context_file_path",
                           "trt_force_sequential_engine_build",
                           "trt_force_timing_cache",
                           "trt_layer_norm_fp32_fallback",
                           "trt_load_user_initializer",
                           "trt_max_partition_iterations",
                           "trt_onnx_model_folder_path",
                           "trt_preview_features",
                           "trt_tactic_sources"}) {
    given.text(name);
  }
}

}  // namespace

Options::Options(const OrtSessionOptions& session, Device device) : build{.device = device} {
  Given given(session);
  if (given.flag("trt_bf16_enable")) build.precision = Precision::bf16;
  if (given.flag("trt_fp16_enable")) build.precision = Precision::fp16;
  if (given.flag("trt_sparsity_enable")) build.sparsity = Sparsity::enable;
  build.effort =
      static_cast<int>(std::clamp<std::int64_t>(given.number("trt_builder_optimization_level").value_or(3), 0, 5));
  if (const auto bytes = given.number("trt_max_workspace_size"); bytes > 0) build.workspace_limit = *bytes;
  build.profiles = profiles_in(given);
  read_caches(given, build);
  stream = reinterpret_cast<void*>(given.number("user_compute_stream").value_or(0));
  least_nodes = std::max<std::int64_t>(given.number("trt_min_subgraph_size").value_or(1), 1);
  for (const std::string& name : split(given.text("trt_op_types_to_exclude"), ',')) excluded_operators.insert(name);
  refuse_or_ignore_the_rest(given);
  given.check_none_left();
}

}  // namespace ingot::provider
