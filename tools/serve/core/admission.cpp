#include "serve/core/admission.h"

#include <utility>

#include "serve/core/refusal.h"

namespace ingot_tools::serve {

Ticket Admission::admit() {
  {
    const std::scoped_lock lock(mutex_);
    if (is_closed_) refuse(Status::unavailable, "the server is stopping. Try another");
    add(1);
  }
  return {this, [](Admission* self) {
            const std::scoped_lock lock(self->mutex_);
            self->add(-1);
          }};
}

void Admission::close() {
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
}

bool Admission::is_closed() const {
  const std::scoped_lock lock(mutex_);
  return is_closed_;
}

std::size_t Admission::held() const {
  const std::scoped_lock lock(mutex_);
  return held_;
}

double Admission::take_mean_held() {
  const std::scoped_lock lock(mutex_);
  add(0);
  return std::exchange(time_held_, {}) / (changed_ - std::exchange(asked_, changed_));
}

void Admission::add(int change) {
  const Clock::time_point now = Clock::now();
  time_held_ += (now - std::exchange(changed_, now)) * static_cast<double>(held_);
  held_ += change;
}

}  // namespace ingot_tools::serve
