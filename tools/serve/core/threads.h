#pragma once

#include <functional>
#include <memory>

namespace boost::asio {
class io_context;
}

namespace ingot_tools::serve {

/// Threads that take tasks in the order that they come. Destroying it drops those that have not begun.
class Threads {
 public:
  explicit Threads(int count);
  ~Threads();

  /// The task must not throw.
  void post(std::function<void()> task);
  boost::asio::io_context& context();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ingot_tools::serve
