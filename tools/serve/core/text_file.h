#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ingot_tools::serve {

/// The whole file, less any byte order mark. Fails unless it is UTF-8, with LF or CRLF.
std::string read_text(const std::filesystem::path& file);
/// Its lines, without the spaces around them.
std::vector<std::string> read_lines(const std::filesystem::path& file);

/// Drops the bytes that are not UTF-8.
std::string only_utf8(std::string_view text);

}  // namespace ingot_tools::serve
