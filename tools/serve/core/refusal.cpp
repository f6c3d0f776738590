#include "serve/core/refusal.h"

namespace ingot_tools::serve {
namespace {

Status status_of(ingot::ErrorCode code) {
  using enum ingot::ErrorCode;
  if (code == out_of_memory || code == cancelled) return Status::unavailable;
  return code == device || code == internal ? Status::failed : Status::bad_request;
}

}  // namespace

Refusal refusal_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (const ingot::Error& ours) {
    return {status_of(ours.code()), ours.what()};
  } catch (const std::bad_alloc&) {
    return {Status::unavailable, "the server is out of memory. Try again"};
  } catch (const std::exception& other) {
    return {Status::failed, other.what()};
  }
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

}  // namespace ingot_tools::serve
