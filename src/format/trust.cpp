#include "format/trust.h"

#include <fmt/ranges.h>
#include <sodium.h>

#include <array>
#include <set>

#include "base/cache.h"
#include "base/fork.h"
#include "base/logging.h"
#include "ingot/error.h"

namespace ingot {
namespace {

std::set<std::string>& vouched_in_this_process() {
  static auto& fingerprints = *new std::set<std::string>;
  return fingerprints;
}

std::filesystem::path record_of(const std::string& fingerprint) {
  return cache_directory() / "saved" / digest(fingerprint);
}

}  // namespace

std::string fingerprint(std::span<const Section> sections) {
  [[maybe_unused]] static const int started = sodium_init();  // It chooses the fastest BLAKE2b for this CPU.
  std::array<unsigned char, crypto_generichash_BYTES> hash{};
  crypto_generichash_state state;
  crypto_generichash_init(&state, nullptr, 0, hash.size());
  const auto add = [&](std::span<const std::byte> bytes) {
    crypto_generichash_update(&state, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  };
  for (const auto& [kind, checksum, contents] : sections) {
    if (kind == Section::Kind::weights) continue;
    const std::array<std::uint64_t, 2> heading{static_cast<std::uint64_t>(kind), contents.bytes.size()};
    add(std::as_bytes(std::span(heading)));
    add(contents.bytes);
  }
  crypto_generichash_final(&state, hash.data(), hash.size());
  return fmt::format("{:02x}", fmt::join(hash, ""));
}

void vouch_for(const std::string& fingerprint) {
  {
    const auto lock = lock_against_forks();
    vouched_in_this_process().insert(fingerprint);
  }
  try {
    write_cached(record_of(fingerprint), std::array{std::as_bytes(std::span(fingerprint))});
  } catch (const Error& error) {
    log(Severity::verbose, "Other processes will plan this engine again when they load it: {}", error.what());
  }
}

bool is_vouched_for(const std::string& fingerprint) {
  if (const auto lock = lock_against_forks(); vouched_in_this_process().contains(fingerprint)) return true;
  try {
    return std::ranges::equal(read_cached(record_of(fingerprint)).bytes, std::as_bytes(std::span(fingerprint)));
  } catch (const Error&) {
    return false;
  }
}

}  // namespace ingot
