// TensorRT's calibration cache: a header line, then "name: bits" for each tensor, where the bits are those of its scale
// as an FP32, in hexadecimal.
#include <fmt/format.h>

#include <bit>
#include <charconv>

#include "base/fail.h"
#include "calibrate/quantised_graph.h"
#include "ingot/text.h"

namespace ingot {
namespace {

constexpr std::string_view kSpaces(" \t\0", 3);  // C programs may hand over their terminator too.

std::optional<float> scale_in(std::string_view line) {
  if (line.find(':') == std::string_view::npos) return std::nullopt;
  std::string_view digits = trimmed(line.substr(line.rfind(':') + 1), kSpaces);
  if (digits.starts_with("0x") || digits.starts_with("0X")) digits.remove_prefix(2);
  std::uint32_t bits = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), bits, 16);
  // Fewer digits mean a file that was cut short.
  if (error != std::errc{} || end != digits.data() + digits.size() || (digits.size() != 8 && bits != 0)) return {};
  return std::bit_cast<float>(bits);
}

}  // namespace

Ranges parse_calibration_cache(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  Ranges ranges;
  bool has_header = false;
  int number = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t length = std::min(rest.find_first_of("\r\n"), rest.size());
    const std::string_view line = trimmed(rest.substr(0, length), kSpaces);
    rest.remove_prefix(std::min(length + (rest.substr(length).starts_with("\r\n") ? 2 : 1), rest.size()));
    ++number;

    const std::optional<float> scale = scale_in(line);
    if (line.empty() || (line.starts_with('#') && !scale)) continue;
    if (!std::exchange(has_header, true)) {
      if (line.starts_with("TRT-")) continue;
      fail(ErrorCode::invalid_argument,
           "it is not a calibration cache, which is UTF-8 text that starts with a line such as "
           "TRT-8601-EntropyCalibration2");
    }
    if (!scale || *scale < 0) {
      fail(ErrorCode::invalid_argument,
           "line {} of the calibration cache is not a name and a positive scale in 8 hexadecimal digits, as in "
           "\"input: 3c010204\"",
           number);
    }
    // TensorRT also lists tensors, such as masks, that hold infinities.
    const double range = *scale * kStepsInRange;
    if (range <= std::numeric_limits<float>::max())
      ranges[std::string(trimmed(line.substr(0, line.rfind(':')), kSpaces))] = range;
  }
  if (ranges.empty())
    fail(ErrorCode::invalid_argument, "the calibration cache has no scales: delete it and calibrate again");
  return ranges;
}

std::string calibration_cache_text(const Ranges& ranges, Calibration method) {
  // A percentile is what TensorRT's legacy calibrator takes.
  std::string text = fmt::format("TRT-101600-{}\n", method == Calibration::entropy   ? "EntropyCalibration2"
                                                    : method == Calibration::min_max ? "MinMaxCalibration"
                                                                                     : "LegacyCalibration");
  for (const auto& [name, range] : ranges) {
    if (name.find_first_of("\r\n") != std::string::npos)
      fail(ErrorCode::unsupported, "a calibration cache cannot hold the name {:?}: rename that tensor", name);
    text += fmt::format("{}: {:08x}\n", name, std::bit_cast<std::uint32_t>(static_cast<float>(range / kStepsInRange)));
  }
  return text;
}

}  // namespace ingot
