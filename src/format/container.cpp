#include "format/container.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cstring>

#include "base/fail.h"
#include "base/memory.h"

namespace ingot {
namespace {

static_assert(std::endian::native == std::endian::little);

// As in PNG, the first and last bytes catch transfers that treat the file as text.
constexpr std::string_view kMagic = "\x89INGOT\r\n";
constexpr std::size_t kAlignment = 64;

// Every version keeps this header, so that a newer file can be told from a damaged one.
struct Header {
  std::array<char, 8> magic;
  std::uint32_t version, sections;
  std::uint64_t file_bytes, table_checksum, checksum;

  std::uint64_t own_checksum() const {
    return hash_bytes(std::as_bytes(std::span(this, 1)).first(offsetof(Header, checksum)));
  }
};

struct Entry {
  Section::Kind kind;
  std::uint64_t offset, bytes, checksum;
};

[[noreturn]] void refuse(std::string_view why) { fail(ErrorCode::invalid_engine, "{}", why); }

[[noreturn]] void damaged(std::string_view part) {
  fail(ErrorCode::invalid_engine, "is damaged: {} does not match its checksum. Copy or build it again", part);
}

[[noreturn]] void refuse_other_file(std::string_view start) {
  if (start.starts_with("version https://git-lfs")) refuse("is a Git LFS pointer, not an engine. Run `git lfs pull`");
  if (start.starts_with("ftrt") || start.starts_with("ptrt")) {
    refuse("is a TensorRT plan, not an Ingot engine. Build an engine from the ONNX model");
  }
  const std::size_t first = start.find_first_not_of(" \t\r\n");
  if (first != std::string_view::npos && start[first] == '<')
    refuse("is an HTML page, not an engine. Download it again");
  // A ModelProto starts with its small IR version, and then the tag of its producer, domain, version, graph or opsets.
  if (start.size() > 2 && start[0] == 0x08 && start[1] > 0 &&
      std::string_view("\x12\x1a\x22\x28\x32\x3a\x42").find(start[2]) != std::string_view::npos) {
    refuse("is an ONNX model, not an engine. Build an engine from it (ingotexec --onnx, or Engine::build)");
  }
  refuse("is not an Ingot engine");
}

Header read_header(std::span<const std::byte> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), std::min<std::size_t>(bytes.size(), 256));
  if (text.empty()) refuse("is empty, not an engine");
  if (!kMagic.starts_with(text.substr(0, kMagic.size()))) refuse_other_file(text);
  if (bytes.size() < sizeof(Header)) refuse("is cut short: it ends inside its header. Copy or build it again");

  Header header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.checksum != header.own_checksum()) damaged("its header");
  if (header.version > kFormatVersion) {
    fail(ErrorCode::invalid_engine,
         "is newer than this release: its format is version {}, and Ingot {} reads up to {}. "
         "Update Ingot, or build the engine again",
         header.version, INGOT_VERSION, kFormatVersion);
  }
  if (header.file_bytes > bytes.size()) {
    fail(ErrorCode::invalid_engine, "is cut short: it has {} of its {} bytes. Copy or build it again", bytes.size(),
         header.file_bytes);
  }
  return header;
}

}  // namespace

std::vector<SharedBytes> pack_sections(std::span<const Section> sections) {
  static constexpr std::array<std::byte, kAlignment> kPadding{};
  std::vector<SharedBytes> pieces(2);  // For the header and the table.
  std::vector<Entry> table;
  std::size_t end = sizeof(Header) + sections.size() * sizeof(Entry);
  for (const Section& section : sections) {
    const std::size_t offset = align_up(end, kAlignment);
    pieces.push_back({std::span(kPadding).first(offset - end), nullptr});
    pieces.push_back(section.contents);
    table.push_back({section.kind, offset, section.contents.bytes.size(), section.checksum});
    end = offset + section.contents.bytes.size();
  }
  pieces[1] = share(std::move(table));

  Header header{{}, kFormatVersion, static_cast<std::uint32_t>(sections.size()), end, hash_bytes(pieces[1].bytes)};
  std::ranges::copy(kMagic, header.magic.begin());
  header.checksum = header.own_checksum();
  pieces[0] = share(std::array{header});
  return pieces;
}

std::span<const std::byte> after_metadata(std::span<const std::byte> bytes) {
  std::uint32_t length = 0;
  if (bytes.size() <= sizeof length) return bytes;
  std::memcpy(&length, bytes.data(), sizeof length);
  const std::span<const std::byte> rest = bytes.subspan(sizeof length);
  return rest[0] == std::byte{'{'} && length < rest.size() ? rest.subspan(length) : bytes;
}

std::size_t container_bytes(std::span<const std::byte> bytes) { return read_header(bytes).file_bytes; }

std::vector<Section> unpack_sections(const SharedBytes& file) {
  const Header header = read_header(file.bytes);
  const auto part = [&](std::uint64_t offset, std::uint64_t bytes) {
    if (offset > header.file_bytes || bytes > header.file_bytes - offset)
      refuse("is damaged: a section lies outside it");
    return file.bytes.subspan(offset, bytes);
  };
  const std::span<const std::byte> table = part(sizeof(Header), header.sections * sizeof(Entry));
  if (hash_bytes(table) != header.table_checksum) damaged("its table of sections");

  std::vector<Section> sections;
  for (std::size_t i = 0; i < header.sections; ++i) {
    Entry entry{};
    std::memcpy(&entry, &table[i * sizeof entry], sizeof entry);
    if (entry.offset % kAlignment != 0) refuse("is damaged: a section is misaligned");
    sections.push_back({entry.kind, entry.checksum, {part(entry.offset, entry.bytes), file.owner}});
  }
  parallel_for(sections.size(), [&](std::size_t i) {
    if (hash_bytes(sections[i].contents.bytes) != sections[i].checksum) damaged("one of its sections");
  });
  return sections;
}

}  // namespace ingot
