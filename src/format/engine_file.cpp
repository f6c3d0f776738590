#include "format/engine_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/cache.h"
#include "base/fail.h"
#include "base/logging.h"
#include "base/memory.h"
#include "format/trust.h"
#include "plan/text.h"

namespace ingot {
namespace {

Section make_section(Section::Kind kind, SharedBytes contents) {
  return {kind, hash_bytes(contents.bytes), std::move(contents)};
}

const Section& section_of(const std::vector<Section>& sections, Section::Kind kind) {
  const auto found = std::ranges::find(sections, kind, &Section::kind);
  if (found == sections.end()) fail(ErrorCode::invalid_engine, "a section is missing");
  return *found;
}

// Runs `read`, and puts `prefix` in front of its complaint about the file.
template <class Read>
auto blaming(std::string_view prefix, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::out_of_memory) throw;
    fail(ErrorCode::invalid_engine, "{} {}", prefix, error.what());
  }
}

std::vector<Plan> read_plans(const std::vector<Section>& sections, const Weights& weights) {
  std::vector<Plan> plans;
  decode(section_of(sections, Section::Kind::plans).contents.bytes, weights, plans);
  return plans;
}

std::vector<std::span<const std::byte>> spans_of(const std::vector<SharedBytes>& pieces) {
  std::vector<std::span<const std::byte>> spans;
  for (const SharedBytes& piece : pieces) spans.push_back(piece.bytes);
  return spans;
}

}  // namespace

std::vector<SharedBytes> write_engine(const Model& model, const std::vector<Plan>& plans, bool are_own) {
  Weights weights;
  std::vector sections{make_section(Section::Kind::model, encode(model, weights)),
                       make_section(Section::Kind::plans, encode(plans, weights))};
  if (are_own) vouch_for(fingerprint(sections));
  sections.insert(sections.end(), weights.sections().begin(), weights.sections().end());
  return pack_sections(sections);
}

std::vector<std::byte> join_pieces(const std::vector<SharedBytes>& pieces) {
  std::size_t size = 0;
  for (const SharedBytes& piece : pieces) size += piece.bytes.size();
  std::vector<std::byte> bytes;
  bytes.reserve(size);
  for (const SharedBytes& piece : pieces) bytes.insert(bytes.end(), piece.bytes.begin(), piece.bytes.end());
  return bytes;
}

void save_pieces(const std::filesystem::path& file, const std::vector<SharedBytes>& pieces) {
  write_atomically(file, spans_of(pieces));
}

EngineFile::EngineFile(const SharedBytes& bytes, std::string name)
    : name_(std::move(name)),
      sections_(blaming(name_, [&] { return unpack_sections(bytes); })),
      fingerprint_(fingerprint(sections_)) {
  weights_.add(sections_);
  blaming(name_ + " is damaged:", [&] {
    decode(section_of(sections_, Section::Kind::model).contents.bytes, weights_, model_);
    verify(model_.graph);
  });
}

EngineFile EngineFile::copy_of(std::span<const std::byte> bytes, const std::string& name) {
  bytes = after_metadata(bytes);
  const std::size_t size = blaming(name, [&] { return container_bytes(bytes); });
  const std::shared_ptr<void> copy = allocate_host(size);
  std::memcpy(copy.get(), bytes.data(), size);
  return {{{static_cast<const std::byte*>(copy.get()), size}, copy}, name};
}

bool EngineFile::is_own() const { return is_vouched_for(fingerprint_); }

std::vector<Plan> EngineFile::plans() const {
  return blaming(name_ + " is damaged:", [&] { return read_plans(sections_, weights_); });
}

std::filesystem::path EngineFile::cache_file(const Target& target) const {
  const std::string key = fmt::format("{} {} {} {}", fingerprint_, text(target), INGOT_VERSION, kPlanVersion);
  return cache_directory() / "plans" / digest(key);
}

std::vector<Plan> EngineFile::cached_plans(const Target& target) const {
  try {
    const std::vector<Section> sections = unpack_sections(read_cached(cache_file(target)));
    Weights weights = weights_;
    weights.add(sections);
    return read_plans(sections, weights);
  } catch (const Error& error) {
    log(Severity::verbose, "No cached plan: {}", error.what());
    return {};
  }
}

void EngineFile::cache_plans(const Target& target, const std::vector<Plan>& plans) const {
  Weights weights = weights_;
  std::vector sections{make_section(Section::Kind::plans, encode(plans, weights))};
  const std::span<const Section> added = weights.sections().subspan(weights_.sections().size());
  sections.insert(sections.end(), added.begin(), added.end());
  write_cached(cache_file(target), spans_of(pack_sections(sections)));
}

}  // namespace ingot
