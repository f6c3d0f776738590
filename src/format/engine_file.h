#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "format/codec.h"

namespace ingot {

/// Raised whenever plans, tactics or the way that kernels are launched change within a release.
inline constexpr int kPlanVersion = 6;

/// An engine file, in pieces that share the memory of the weights. If the plans `are_own`, it is remembered as safe
/// to run.
std::vector<SharedBytes> write_engine(const Model& model, const std::vector<Plan>& plans, bool are_own = false);
std::vector<std::byte> join_pieces(const std::vector<SharedBytes>& pieces);
void save_pieces(const std::filesystem::path& file, const std::vector<SharedBytes>& pieces);

/// An engine file that has passed its checksums, and whose graph is safe to compile. Errors are
/// ErrorCode::invalid_engine, and start with `name`.
class EngineFile {
 public:
  EngineFile(const SharedBytes& bytes, std::string name);
  /// Keeps no reference to `bytes`, which need no alignment and may go on past the engine's end.
  static EngineFile copy_of(std::span<const std::byte> bytes, const std::string& name = "the engine's data");

  const Model& model() const { return model_; }
  const std::string& name() const { return name_; }
  /// Whether this user's Ingot wrote it, with plans of its own making.
  bool is_own() const;
  /// Only for a model whose release and plan version are this one's.
  std::vector<Plan> plans() const;

  /// Plans that were made later are kept in the user's cache, without the weights that this file
  /// has. Reading gives none if the cache has none or is damaged, and writing throws if it cannot.
  std::vector<Plan> cached_plans(const Target& target) const;
  void cache_plans(const Target& target, const std::vector<Plan>& plans) const;

 private:
  std::filesystem::path cache_file(const Target& target) const;

  std::string name_;
  std::vector<Section> sections_;
  std::string fingerprint_;
  Weights weights_;
  Model model_;
};

}  // namespace ingot
